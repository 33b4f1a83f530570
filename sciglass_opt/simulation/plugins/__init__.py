"""Build the user's DD4hep plugins: shared libraries with the factories that a compact file or a steering file names.

`build` is the entry point, and `settings` describes its input. The other modules, from the first step to the last:

- `toolchain` finds the compiler of ddsim's environment, and runs it.
- `sources` reads the includes and the factory declarations of C++ files, and selects those that a detector needs.
- `cmake` configures a CMake project, to obtain the compiler options of its sources.
- `compilation` compiles and links the selected sources, and `caching` stores the results.
- `libraries` collects libraries that are already built, and lists the factories of any library.
"""
