"""Find the compiler and the options with which plugins for a ddsim are built, and run programs in its environment.

ROOT records the compiler and the C++ standard that it was built with, and DD4hep and its plugins must use the same.
"""

import re
import shlex
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from subprocess import TimeoutExpired

from sciglass_opt.core.errors import InfrastructureError, UserError
from sciglass_opt.core.scratch import ScratchDirectory, open_scratch_directory
from sciglass_opt.simulation.ddsim.launcher import Launcher
from sciglass_opt.simulation.runtime.environment import ensure_build_tools

OPTIMIZATION_FLAG = "-O1"
"""Most plugins run once for each design, so a higher level would cost more time to compile than it saves."""
_MAX_ERROR_LINE_COUNT = 20
_MAX_LINE_LENGTH = 300
_ERROR_PATTERN = re.compile(r"error:|undefined reference|multiple definition|cannot find|CMake Error|ERROR")
_DD4HEP_LIBRARIES = ("DDCore", "DDParsers", "DDRec", "DDG4", "DDCond", "DDAlign", "DD4hepGaudiPluginMgr")
_ROOT_LIBRARIES = ("Geom", "GenVector", "Gdml", "EG")
# $0 is the output file. The locale makes the messages English, since they are parsed.
_REDIRECT_SCRIPT = 'LC_ALL=C exec "$@" >"$0" 2>&1'
# Prints one NAME=VALUE line for each property of the installation.
_PROBE_SCRIPT = r"""
for program in root-config geant4-config listcomponents_dd4hep; do
  command -v $program >/dev/null || { echo "missing=$program"; exit; }
done
cxx=$(root-config --cxx)
command -v "$cxx" >/dev/null || cxx=${CXX:-c++}
command -v "$cxx" >/dev/null || { echo "missing=$cxx"; exit; }
prefix=$(dirname "$(dirname "$(readlink -f "$(command -v listcomponents_dd4hep)")")")
echo "cxx=$cxx"
echo "cc=$(command -v "$(root-config --cc)")"
echo "nm=$("$cxx" -print-prog-name=nm)"
echo "python_prefix=$(python3 -c 'import sys; print(sys.base_prefix)')"
echo "cmake=$(command -v cmake)"
echo "compiler_version=$("$cxx" --version | head -n 1)"
echo "prefix=$prefix"
echo "cmake_prefix_path=$CMAKE_PREFIX_PATH"
echo "root_flags=$(root-config --auxcflags)"
echo "root_version=$(root-config --version)"
echo "root_include=$(root-config --incdir)"
echo "root_lib=$(root-config --libdir)"
echo "root_libraries=$(root-config --noldflags --libs)"
echo "geant4_prefix=$(geant4-config --prefix)"
echo "geant4_flags=$(geant4-config --cflags) $(geant4-config --libs)"
echo "dd4hep_options=$(find "$prefix/cmake" "$prefix"/lib*/cmake -name DD4hepConfig.cmake -exec cat {} + | tr '\n' ' ')"
"""


@dataclass(frozen=True)
class CommandResult:
    """The outcome of a program.

    Attributes:
        is_success: Whether it exited with status 0.
        output: Its standard output and standard error.
    """

    is_success: bool
    output: str

    def format_errors(self) -> str:
        """Return up to 20 lines of `output`, starting at the first error, or else its last lines."""
        lines = [line[:_MAX_LINE_LENGTH] for line in self.output.splitlines() if line.strip()]
        error_indices = (index for index, line in enumerate(lines) if _ERROR_PATTERN.search(line))
        first_index = next(error_indices, max(len(lines) - _MAX_ERROR_LINE_COUNT, 0))
        return "\n".join(lines[first_index : first_index + _MAX_ERROR_LINE_COUNT])


class Toolchain:
    """The build programs in the environment of one ddsim. `open_toolchain` creates it.

    Attributes:
        directory: The scratch directory in which the programs run, and to which they write.
    """

    def __init__(self, launcher: Launcher, scratch: ScratchDirectory) -> None:
        """Use the environment of `launcher`, and run the programs in `scratch`."""
        self._launcher = launcher
        self._scratch = scratch
        self.directory = scratch.path

    def run_command(self, command: Sequence[str]) -> CommandResult:
        """Run `command` in ddsim's environment, and wait for it. Several threads may call this at the same time.

        Raises:
            InfrastructureError: The command cannot be started, is killed, or exceeds ddsim's timeout.
        """
        output_path = self.directory / f"{uuid.uuid4().hex}.log"
        argv = [*self._launcher.get_command_prefix(), "sh", "-c", _REDIRECT_SCRIPT, str(output_path), *command]
        timeout_s = self._launcher.settings.timeout_s
        try:
            exit_code = self._scratch.start_process(argv).wait(timeout_s)
        except TimeoutExpired:
            raise self._scratch.create_timeout_error(command[0], timeout_s) from None
        if exit_code < 0 or not output_path.exists():
            raise self._scratch.create_exit_error(command[0], exit_code)
        output = output_path.read_text(errors="replace")
        if "Killed signal terminated program" in output:
            raise InfrastructureError(f"{command[0]} was killed, probably because the machine ran out of memory")
        return CommandResult(exit_code == 0, output)

    @property
    def compiler(self) -> str:
        """The C++ compiler."""
        return self._properties["cxx"]

    @property
    def symbol_lister(self) -> str:
        """The compiler's `nm` program."""
        return self._properties["nm"]

    @property
    def versions(self) -> dict[str, str]:
        """Everything about the installation that determines an object file, for cache keys."""
        names = ("compiler_version", "prefix", "root_flags", "root_version")
        return self._launcher.versions() | {name: self._properties[name] for name in names}

    @property
    def installation_prefixes(self) -> list[Path]:
        """The root directories of DD4hep, Geant4, the other software of the environment, and the build tools."""
        return [*self._environment_prefixes, *self._tools_prefixes]

    @cached_property
    def compile_flags(self) -> list[str]:
        """The options with which a source compiles against DD4hep, ROOT, Geant4, Boost and fmt."""
        properties = self._properties
        flags = ["-fPIC", OPTIMIZATION_FLAG, *shlex.split(properties["root_flags"])]
        # fmt is used without its library, which the workers may not have.
        flags += ["-DBOOST_SPIRIT_USE_PHOENIX_V3", "-DFMT_HEADER_ONLY", *self._select_flags("geant4_flags", "-D")]
        if self._has_dd4hep_option("DD4HEP_USE_XERCESC"):
            flags.append("-DDD4HEP_USE_XERCESC")
        else:
            flags.append("-DDD4HEP_USE_TINYXML")
        if self._has_dd4hep_option("DD4HEP_USE_GEANT4_UNITS"):
            flags.append("-DDD4HEP_USE_GEANT4_UNITS=1")
        directories = [f"{properties['prefix']}/include", properties["root_include"]]
        directories.append(f"{properties['geant4_prefix']}/include/Geant4")
        flags += [f"-isystem{directory}" for directory in dict.fromkeys(directories)]
        return flags + [f"-idirafter{prefix}/include" for prefix in self.installation_prefixes]

    @cached_property
    def link_flags(self) -> list[str]:
        """The options that link a library with the parts of DD4hep, ROOT and Geant4 that it uses."""
        directories = [prefix / name for prefix in self._environment_prefixes for name in ("lib", "lib64")]
        flags = [f"-L{directory}" for directory in [*directories, self._properties["root_lib"]]]
        flags += [f"-l{name}" for name in (*_DD4HEP_LIBRARIES, *_ROOT_LIBRARIES)]
        flags += self._select_flags("root_libraries", "-l") + self._select_flags("geant4_flags", "-l")
        if self._has_dd4hep_option("DD4HEP_USE_XERCESC"):
            flags.append("-lxerces-c")
        return flags

    def get_cmake_command(self) -> list[str]:
        """Return the arguments that start CMake with this compiler. Install CMake if the environment lacks it."""
        properties = self._properties
        prefixes = self.installation_prefixes
        if self._launcher.settings.command and properties["cmake"]:
            command = [properties["cmake"]]
        else:
            tools_prefix = ensure_build_tools(self._launcher.settings.runtime_dir)
            prefixes.append(tools_prefix)
            command = [f"{tools_prefix}/bin/cmake", "-GNinja", f"-DCMAKE_MAKE_PROGRAM={tools_prefix}/bin/ninja"]
        command.append(f"-DCMAKE_PREFIX_PATH={';'.join(map(str, dict.fromkeys(prefixes)))}")
        command.append(f"-DCMAKE_CXX_COMPILER={self.compiler}")
        # DD4hep's configuration needs ROOT's Python, but CMake prefers the newest one on the machine.
        command += [f"-DPython_ROOT_DIR={properties['python_prefix']}", "-DPython_FIND_STRATEGY=LOCATION"]
        if properties["cc"]:
            command.append(f"-DCMAKE_C_COMPILER={properties['cc']}")
        return command

    @cached_property
    def _properties(self) -> dict[str, str]:
        output = self.run_command(["sh", "-c", _PROBE_SCRIPT]).output
        properties = dict(re.findall(r"^(\w+)=(.*)$", output, re.MULTILINE))
        if "missing" in properties:
            raise UserError(
                f"the program {properties['missing']} is needed to build plugins, but is not on the PATH of ddsim. "
                "Install it, or build the plugins yourself and list the library"
            )
        return properties

    @property
    def _environment_prefixes(self) -> list[Path]:
        names = [self._properties["prefix"], self._properties["geant4_prefix"]]
        if self._launcher.settings.command:
            names += self._properties["cmake_prefix_path"].split(":")
        return list(dict.fromkeys(Path(name).resolve() for name in names if name))

    @cached_property
    def _tools_prefixes(self) -> list[Path]:
        """The prefix of the build tools, which are installed now, unless the user's own ddsim has Boost's headers."""
        if self._launcher.settings.command:
            include_flags = [f"-idirafter{prefix}/include" for prefix in self._environment_prefixes]
            command = [self.compiler, *include_flags, "-include", "boost/version.hpp", "-E", "-xc++", "/dev/null"]
            if self.run_command(command).is_success:
                return []
        return [ensure_build_tools(self._launcher.settings.runtime_dir)]

    def _select_flags(self, property_name: str, flag_prefix: str) -> list[str]:
        return [flag for flag in self._properties[property_name].split() if flag.startswith(flag_prefix)]

    def _has_dd4hep_option(self, name: str) -> bool:
        """Return whether DD4hep was built with the CMake option `name`."""
        return bool(re.search(rf"\(\s*{name}\s+(ON|TRUE|1)\b", self._properties["dd4hep_options"], re.IGNORECASE))


@contextmanager
def open_toolchain(launcher: Launcher) -> Iterator[Toolchain]:
    """Yield the toolchain of the ddsim of `launcher`. When the block ends, its programs and its files are removed."""
    with open_scratch_directory(launcher.settings.scratch_dir) as scratch:
        yield Toolchain(launcher, scratch)
