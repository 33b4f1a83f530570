"""Unmodified ddsim as the oracle for hit counts and energies. It uses none of the product's steering scripts."""

import json
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from sciglass_opt.simulation import Ddsim

TIMEOUT_S = 900
# uproot cannot read DD4hep's native output, so the runtime's Python converts it to JSON.
_CONVERT_HITS_SCRIPT = """
import json, os
import DDG4, ROOT
ROOT.gInterpreter.Declare('''
template <class Hits> std::vector<double> read_energies(TBranch* branch, long entry) {
  auto* hits = new Hits;
  branch->SetAddress(&hits);
  branch->GetEntry(entry);
  std::vector<double> energies_gev;
  for (auto* hit : *hits) energies_gev.push_back(hit->energyDeposit / 1000);
  branch->ResetAddress();
  return energies_gev;
}''')
file = ROOT.TFile.Open("stock.root")
energies_gev = {}
for branch in file.Get("EVENT").GetListOfBranches():
    if "::Hit" in branch.GetClassName():
        read_energies = ROOT.read_energies[branch.GetClassName()]
        energies_gev[branch.GetName()] = [list(read_energies(branch, entry)) for entry in range(branch.GetEntries())]
with open("hits.json", "w") as stream:
    json.dump(energies_gev, stream)
os._exit(0)
"""


def build_convert_script(expression):
    """Return a `convert_script` that reads the C++ `expression` of each `hit` instead of its energy."""
    return _CONVERT_HITS_SCRIPT.replace("hit->energyDeposit / 1000", expression)


def run_stock_ddsim(
    compact_file, event_count, input_file=None, options=(), seed=1, convert_script=_CONVERT_HITS_SCRIPT, launcher=None
):
    """Simulate with ddsim's command line and its default actions, filters and physics.

    Args:
        compact_file: Path of the compact file.
        event_count: Number of events to simulate.
        input_file: Event file. ddsim selects its reader by the suffix: `.hepevt` (long), `.HEPEvt` or `.hepmc`.
        options: Further command-line arguments, such as those of the particle gun.
        seed: Geant4's random seed.
        convert_script: Python code that converts stock.root to hits.json, whose content is returned.
        launcher: The ddsim installation, which may have plugins. Default: the runtime.

    Returns:
        For each hit collection that ddsim wrote, one list of hit energies in GeV per event.

    Raises:
        AssertionError: ddsim or the conversion exits with a nonzero status. The message has the end of its output.
    """
    command_prefix = (launcher or Ddsim().launcher()).get_command_prefix()
    command = ["ddsim", f"--compactFile={Path(compact_file).resolve()}", f"--numberOfEvents={event_count}"]
    command += ["--outputFile=stock.root", f"--random.seed={seed}", "--part.userParticleHandler=", *options]
    if input_file is not None:
        command += ["--inputFiles", str(Path(input_file).resolve())]
    with tempfile.TemporaryDirectory() as directory:
        Path(directory, ".rootrc").write_text("Root.Stacktrace: no\n")
        for argv in (command, ["python", "-c", convert_script]):
            process = subprocess.run(
                [*command_prefix, *argv],
                cwd=directory,
                capture_output=True,
                errors="replace",
                timeout=TIMEOUT_S,
                check=False,
            )
            assert process.returncode == 0, process.stdout[-2000:] + process.stderr[-2000:]
        return json.loads(Path(directory, "hits.json").read_text())


def assert_hits_agree(actual_gev, expected_gev, label="", max_sigmas=4.0):
    """Assert that the mean hit count and the mean energy per event agree within `max_sigmas` standard errors.

    Args:
        actual_gev: One sequence of hit energies in GeV per event, from the product.
        expected_gev: The same from `run_stock_ddsim`.
        label: Name of the collection, for the failure message.
        max_sigmas: Largest accepted difference, in standard errors of the difference of the means.
    """
    for quantity, reduce_event in (("hit count", len), ("energy in GeV", sum)):
        actual = np.array([reduce_event(event) for event in actual_gev], dtype=float)
        expected = np.array([reduce_event(event) for event in expected_gev], dtype=float)
        error = np.sqrt(actual.var(ddof=1) / len(actual) + expected.var(ddof=1) / len(expected))
        if len(actual) == len(expected):  # Pairing removes the scatter that common primaries cause.
            error = np.std(actual - expected, ddof=1) / np.sqrt(len(actual))
        assert abs(actual.mean() - expected.mean()) <= max_sigmas * error + 1e-9, (
            f"{label} {quantity}: {actual.mean():.4g}, and {expected.mean():.4g} in stock ddsim (error {error:.2g})"
        )
