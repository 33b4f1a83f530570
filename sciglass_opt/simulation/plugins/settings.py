"""An entry of `evaluator.plugins`: where the user's DD4hep plugins are, and how they are built."""

from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from sciglass_opt.core.settings import ScalarOrList, Settings

MAX_PLUGIN_COUNT = 50


class PluginSettings(Settings):
    """A directory or a library with DD4hep plugins. A plain string instead of this table is its `path`."""

    path: str = Field(min_length=1)
    """A directory of C++ sources, a CMake project, a built library, or a directory of built libraries."""
    variable: str | None = Field(default=None, pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")
    """The name of an environment variable that is set to `path`, for use as `${NAME}` in the compact files."""
    sources: Annotated[tuple[str, ...], ScalarOrList] = ()
    """Glob patterns, relative to `path`, of the sources to build. Default: those that declare a factory in use."""
    flags: Annotated[tuple[str, ...], ScalarOrList] = ()
    """Further arguments for the compiler and the linker, such as `-DWITH_SUPPORT`, `-I../include` or `-lgsl`."""
    cmake: bool = True
    """Whether a CMake project is configured. If false, it is built like a plain directory of sources."""
    cmake_options: Annotated[tuple[str, ...], ScalarOrList] = ()
    """Further arguments for `cmake`, such as `-DBUILD_TESTING=OFF`."""

    @model_validator(mode="before")
    @classmethod
    def _expand_shorthand(cls, raw_value: Any) -> Any:
        return {"path": raw_value} if isinstance(raw_value, str) else raw_value

    @model_validator(mode="after")
    def _check_options(self) -> Self:
        if self.cmake_options and not self.cmake:
            raise ValueError("cmake_options has no effect with cmake = false; use flags")
        for flag in self.flags:
            if not flag.startswith("-") or flag in ("-D", "-I", "-L", "-l"):
                raise ValueError(f"flags: each item must be one complete option, such as '-Iinclude', not {flag!r}")
        return self
