"""The steering scripts in real ddsim.

Starting ddsim takes several seconds, so the tests are ordered to reuse each server until a test stops it.
"""

import shlex
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import psutil
import pytest

from sciglass_opt.core.errors import InfrastructureError
from sciglass_opt.simulation import Ddsim, Shortcuts, end_warm

pytestmark = pytest.mark.xdist_group("ddsim")

# This gives `constructGeometry` the behaviour that it has after DD4hep 1.37, where it adds no sensitive detectors.
NEWER_DD4HEP_PATCH = (
    "type(SIM.geometry).constructGeometry = lambda self, kernel, geant4, level=2: "
    "geant4.addDetectorConstruction('Geant4DetectorGeometryConstruction/ConstructGeo')\n"
)


def list_ddsim_processes():
    """Return this process's ddsim server and its forks, parents first."""
    processes = []
    for process in psutil.Process().children(recursive=True):
        try:
            if "--steeringFile" in process.cmdline():
                processes.append(process)
        except psutil.NoSuchProcess:
            continue
    return processes


def test_showers_deposit_their_energy_in_the_tube(default_energies_gev):
    assert default_energies_gev == pytest.approx([0.3] * 6, abs=0.02)


def test_chunk_with_another_index_has_other_events(simulate_energies, electron_chunk, default_energies_gev):
    assert simulate_energies(chunk=replace(electron_chunk, index=1)) != default_energies_gev


def test_shortcuts_change_the_events_but_not_their_energy(simulate_energies, electron_chunk, default_energies_gev):
    chunk = replace(electron_chunk, shortcuts=Shortcuts("FTFP_BERT_EMV", 5, {}, ()))
    energies_gev = simulate_energies(chunk=chunk)
    assert energies_gev != default_energies_gev
    assert energies_gev == pytest.approx(default_energies_gev, abs=0.02)


def test_one_server_simulates_each_chunk_independently_of_earlier_ones(
    simulate_energies, build_tube_xml, electron_chunk, default_energies_gev
):
    quenched_energies_gev = simulate_energies(compact_xml=build_tube_xml(birks_mm_mev=0.0333))
    server = list_ddsim_processes()[0]
    assert sum(quenched_energies_gev) / sum(default_energies_gev) == pytest.approx(0.95, abs=0.02)

    simulate_energies(chunk=replace(electron_chunk, index=1))
    assert simulate_energies() == default_energies_gev
    assert list_ddsim_processes()[0] == server


def test_killed_fork_fails_its_chunk(simulate_energies, electron_chunk, wait_until):
    simulate_energies()
    idle_processes = set(list_ddsim_processes())
    with ThreadPoolExecutor(1) as executor:
        future = executor.submit(simulate_energies, chunk=replace(electron_chunk, event_count=50_000))
        [job_process] = wait_until(lambda: set(list_ddsim_processes()) - idle_processes)
        job_process.kill()
        with pytest.raises(InfrastructureError, match="ddsim was killed by signal 9"):
            future.result()


@pytest.fixture(scope="module")
def user_ddsim(tmp_path_factory):
    """The settings of a user's own ddsim, whose wrapper changes the directory and imitates a newer DD4hep."""
    directory = tmp_path_factory.mktemp("user_ddsim")
    scratch_directory = directory / "scratch é $x"
    scratch_directory.mkdir()
    (directory / "patch.py").write_text(NEWER_DD4HEP_PATCH)
    wrapper_path = directory / "my wrapper"
    wrapper_path.write_text(
        f"cat '{directory}/patch.py' start.py > patched.py && mv patched.py start.py\n"
        "cd /; unset PYTHONPATH\n"
        f'{shlex.join(Ddsim().launcher().get_command_prefix())} "$@"\n'
    )
    command = shlex.join(["bash", str(wrapper_path), "ddsim"])
    yield Ddsim(command=command, scratch_dir=scratch_directory, runtime_dir=directory / "unused_runtime")
    end_warm()


def test_user_ddsim_reports_its_versions(user_ddsim):
    assert user_ddsim.launcher().versions() == Ddsim().launcher().versions()


def test_user_ddsim_gives_the_same_events_without_installing_a_runtime(
    user_ddsim, simulate_energies, default_energies_gev
):
    assert simulate_energies(user_ddsim) == default_energies_gev
    assert not user_ddsim.runtime_dir.exists()


def test_unknown_detector_plugin_is_reported_and_leaves_no_files_or_processes(
    user_ddsim, simulate_energies, build_tube_xml, wait_until
):
    compact_xml = build_tube_xml().replace('type="DD4hep_VolumeAssembly"', 'type="MissingPlugin"')
    with pytest.raises(InfrastructureError, match=r"(?s)ddsim exited with status 1.*MissingPlugin"):
        simulate_energies(user_ddsim, compact_xml)
    assert list(user_ddsim.scratch_dir.iterdir()) == []
    wait_until(lambda: not list_ddsim_processes())
