from dataclasses import fields
from pathlib import Path

import awkward as ak
import numpy as np
import pytest

from sciglass_opt.compact.metrics.definition import MetricContext
from sciglass_opt.compact.metrics.external_command import ExternalCommand
from sciglass_opt.compact.metrics.factory import create_builtin_metric
from sciglass_opt.compact.metrics.settings import CompactMetricSettings
from sciglass_opt.compact.metrics.user_analysis import SampleInfo, UserAnalysis
from sciglass_opt.compact.metrics.user_inputs import HitReader
from sciglass_opt.compact.sources.samples import SampleSettings
from sciglass_opt.declarative.user_function import UserFunction
from sciglass_opt.simulation import Ddsim
from sciglass_opt.simulation.geometry import Readout


@pytest.fixture(scope="session")
def readouts():
    return [Readout("Hits", "Calo", True, "system:8,layer:-8")]


@pytest.fixture(scope="session")
def create_events():
    """Return a function that builds events from their hit energies and, optionally, the PDG codes of their primaries.

    Each primary is massless with 2 GeV, and is a photon by default. The nth hit of an event is in layer n. Each event
    deposits 1.5 GeV in the subdetector Calo.
    """

    def create_from_hit_energies(hit_energies_gev, pdg_codes=None):
        energy_gev = ak.Array(hit_energies_gev)
        cell_id = ak.values_astype(ak.local_index(energy_gev) * 256 + 1, np.uint64)
        hits = ak.Array({"Hits": ak.zip({"energy_gev": energy_gev, "cell_id": cell_id})})
        pdg = ak.values_astype(pdg_codes or [[22]] * len(energy_gev), np.int64)
        primaries = ak.zip({"pdg": pdg, "px_gev": 0.0, "py_gev": 0.0, "pz_gev": 2.0, "mass_gev": 0.0})
        deposit_gev = ak.Array({"Calo": [1.5] * len(energy_gev)})
        return ak.Array({"primaries": primaries, "hits": hits, "deposit_gev": deposit_gev})

    return create_from_hit_energies


@pytest.fixture(scope="session")
def three_events(create_events):
    """Events with 2, 0 and 3 hits."""
    return create_events([[0.5, 0.001], [], [1.0, 0.5, 0.5]])


@pytest.fixture(scope="session")
def measure_chunks():
    """Return a function that measures `names` with a function or a command line, on the chunks that `reader` reads."""

    def run_user_code(function_or_command, reader, chunks, event_count, weights=None, design=None, names=("mine",)):
        if isinstance(function_or_command, str):
            code = ExternalCommand.from_command_line(function_or_command, Path.cwd(), Ddsim())
        else:
            code = UserFunction.from_callable(function_or_command, "mine()")
        design = design or {}
        parameter_names = [name for name in code.match_arguments(["events", *design]) if name in design]
        analysis = UserAnalysis(names, code, {"events": "photons"}, parameter_names, source_files=[], reader=reader)
        info = SampleInfo(len(chunks), event_count, None if weights is None else np.array(weights, dtype=float))
        return analysis.measure_chunks(design, {"photons": info}, chunks)

    return run_user_code


@pytest.fixture
def create_metric(readouts):
    """Return a function that creates a built-in metric from its kind and its keys.

    Each of its `samples` is a table of keys that replace those of a gun of 10 GeV electrons. The default samples are
    `electrons` and `pions`. Its `context` has the attributes of `MetricContext` to replace.
    """

    def create_from_keys(kind, samples=None, context=None, **table):
        sample_settings = {}
        for name, keys in (samples or {"electrons": {}, "pions": {"particle": "pi-"}}).items():
            gun_keys = {"particle": "e-", "theta_deg": 0, "momentum_gev": None if "scan_gev" in keys else 10}
            sample_settings[name] = SampleSettings(**(keys if "file" in keys else gun_keys | keys))
        attributes = dict.fromkeys(field.name for field in fields(MetricContext))
        attributes |= {"readouts": readouts, "samples": sample_settings, "resolution_estimator": "rms90"}
        metric_context = MetricContext(**(attributes | (context or {})))
        return create_builtin_metric(CompactMetricSettings(kind=kind, **table), metric_context)

    return create_from_keys


@pytest.fixture
def run_analysis(measure_chunks, readouts, three_events):
    """Return a function that measures the metric `mine` with a function or a command line, on events in two chunks."""

    def measure_metric(function_or_command, events=three_events, weights=None, design=None):
        chunks = [events[:1], events[1:]]
        return measure_chunks(function_or_command, HitReader(readouts), chunks, len(events), weights, design)["mine"]

    return measure_metric
