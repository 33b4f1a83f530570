import pickle
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import pytest

from sciglass_opt.core.errors import SourceChangedError
from sciglass_opt.execution.source_files import SourceFile
from sciglass_opt.simulation import Ddsim
from sciglass_opt.simulation.ddsim.plugin_bundle import PluginBundle


def create_launcher(files):
    """Return a launcher with `files` as its plugins, after it has been pickled as for a worker."""
    launcher = Ddsim(command="env LD_LIBRARY_PATH=/own/lib ddsim", scratch_dir=Path()).launcher()
    bundle = PluginBundle("digest", (("DETECTOR_PATH", "/a $b"),), files, ())
    return pickle.loads(pickle.dumps(replace(launcher, plugins=bundle)))


def read_variable(launcher, name):
    return subprocess.check_output([*launcher.get_command_prefix(), "printenv", name], text=True).strip()


def test_get_command_prefix_installs_the_files_before_the_search_path_of_ddsim():
    launcher = create_launcher({"libA.so.1": b"content", "libA.so": "libA.so.1"})
    directory, own_directory = read_variable(launcher, "LD_LIBRARY_PATH").split(":")
    assert Path(directory, "libA.so").read_bytes() == b"content"
    assert own_directory == "/own/lib"
    assert read_variable(launcher, "DETECTOR_PATH") == "/a $b"
    assert launcher.command == (*launcher.get_command_prefix(), "ddsim")


def test_get_command_prefix_installs_the_files_again_after_their_deletion():
    launcher = create_launcher({"libA.so": b"content"})
    shutil.rmtree(read_variable(launcher, "LD_LIBRARY_PATH").split(":")[0])
    assert Path(read_variable(launcher, "LD_LIBRARY_PATH").split(":")[0], "libA.so").exists()


def test_get_command_prefix_rejects_a_large_library_that_was_rebuilt(tmp_path):
    library_path = tmp_path / "libA.so"
    library_path.write_bytes(b"old")
    launcher = create_launcher({"libA.so": SourceFile.from_path(library_path)})
    assert Path(read_variable(launcher, "LD_LIBRARY_PATH").split(":")[0], "libA.so").read_bytes() == b"old"
    library_path.write_bytes(b"rebuilt")
    with pytest.raises(SourceChangedError, match=r"libA\.so has changed"):
        launcher.get_command_prefix()
