"""The evaluator that lets a campaign optimise the jet energy resolution of APRIL particle flow.

A design changes either the algorithm's settings, on a fixed set of simulated dijets, or the simulated detector.
The simulation and the reconstruction are imported inside the methods, so that loading a campaign file stays fast.
"""

from collections.abc import Mapping, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self, override

import numpy as np
from pydantic import Field

from sciglass_opt.core.settings import Lowercase, check_names
from sciglass_opt.evaluation import Cost, Design, Evaluator, Measurement, Metric, Parameter, ParameterValue, Verdict
from sciglass_opt.evaluation.evaluator import build_graph, check_design_settings
from sciglass_opt.execution.source_files import SourceFile
from sciglass_opt.execution.tasks import Task
from sciglass_opt.simulation import Ddsim, Physics
from sciglass_opt.simulation.physics import get_engine_label
from sciglass_opt.simulation.sources.pythia import get_pythia_version

from .arrays import FloatArray
from .energy.calibration import Calibration, load_shipped_calibration
from .metrics.resolution import (
    MAX_COS_THETA,
    MIN_EVENT_COUNT,
    compute_total_energy_gev,
    estimate_mean90_gev,
    estimate_resolution_percent,
    is_barrel_event,
)
from .parameters import (
    CLUSTERING_PARAMETERS,
    DETECTOR_PARAMETERS,
    RECLUSTERING_PARAMETERS,
    apply_design,
    create_default_parameter,
    flatten_settings,
)
from .settings import April
from .simulation.detector import Detector
from .simulation.sources import ECM_LIMITS_GEV, Dijets

if TYPE_CHECKING:
    from .simulation.geant4 import Geant4Simulator
    from .simulation.samples import DigitizedChunk

VERSION = "1"
"""Recorded in a campaign's journal. Increment it when a change to this package changes the metrics of a design."""
MAX_EVENT_COUNT = 10**6
# The CPU time of one core, per GeV of an event's energy.
_SIMULATION_S_PER_GEV = 0.006
_RECONSTRUCTION_S_PER_GEV = 0.0002
_MEAN_CALIBRATION_PARTICLE_GEV = 15


class HadronPhysics(Physics):
    """Geant4's physics settings, with a default list for hadronic showers."""

    list: str = "QGSP_BERT"
    """A reference physics list, with or without an electromagnetic suffix such as `_EMZ`."""


class ParticleFlow(Evaluator):
    """Measures the jet energy resolution of APRIL particle flow, on dijets from Pythia and Geant4."""

    name: Literal["pfa"] = "pfa"
    """The evaluator's entry point."""
    vary: Annotated[Literal["algorithm", "detector"], Lowercase] = "algorithm"
    """What a design changes: the `algorithm`, on the same events, or the `detector`, which is then recalibrated."""
    ecm_gev: float = Field(default=91.2, ge=ECM_LIMITS_GEV[0], le=ECM_LIMITS_GEV[1])
    """The centre-of-mass energy, which is that of both jets together."""
    events: int = Field(default=500, ge=2 * MIN_EVENT_COUNT, le=MAX_EVENT_COUNT)
    """The number of dijet events for each design."""
    max_cos_theta: float = Field(default=MAX_COS_THETA, ge=MAX_COS_THETA, le=1)
    """The maximum absolute cos θ of the generated quarks. Only events below 0.7 count for the resolution."""
    calibration_events: int = Field(default=1000, ge=100, le=10**5)
    """The number of single particles that calibrate a detector. The default detector's calibration is shipped."""
    shortcuts: bool = True
    """Whether Geant4 drops neutrons below 1 MeV and uses coarser tracking in the field. Verification never does."""
    detector: Detector = Detector()
    """The simulated detector."""
    april: April = April()
    """The reconstruction's settings."""
    physics: HadronPhysics = HadronPhysics()
    """Geant4's physics settings."""
    ddsim: Ddsim = Field(default_factory=Ddsim, exclude=True)
    """How ddsim is run."""

    @override
    def parameters(self) -> list[Parameter]:
        if self.vary == "detector":
            return DETECTOR_PARAMETERS
        return RECLUSTERING_PARAMETERS if self.april.reclustering == "full" else CLUSTERING_PARAMETERS

    @override
    def metrics(self) -> list[Metric]:
        return [
            Metric("resolution_percent", "minimize", 10, label=f"Resolution of {self.ecm_gev / 2:g} GeV jets (%)"),
            Metric("bias_percent", "minimize", 10, label="Distance of the mean energy from the true one (%)"),
            Metric("channels_million", "minimize", 300, label="Channels (millions)", exact=True),
        ]

    @override
    def tasks(self, design: Design, seed: int) -> list[Task]:
        from .simulation.samples import create_digitization_tasks

        evaluator = self._with_design(design)
        source = Dijets(self.ecm_gev, self.max_cos_theta)
        # Digitised events are worth caching only if all designs have the same readout.
        cached = self.vary == "algorithm"
        chunks = create_digitization_tasks(evaluator.create_simulator(), source, self.events, seed, cached=cached)
        calibration_task = evaluator.create_calibration_task()
        compute_totals = partial(_compute_totals_gev, evaluator.detector, evaluator.april, self._network_file)
        return [Task("totals", compute_totals, needs=(calibration_task, chunk)) for chunk in chunks]

    @override
    def reduce(self, results: Sequence[Any]) -> Mapping[str, Measurement]:
        totals_gev = np.concatenate(results)
        mean_gev = estimate_mean90_gev(totals_gev)
        percent_per_gev = 100 / self.ecm_gev
        bias = Measurement(abs(mean_gev.value - self.ecm_gev) * percent_per_gev, mean_gev.error * percent_per_gev)
        return {"resolution_percent": estimate_resolution_percent(totals_gev), "bias_percent": bias}

    @override
    def prepare(self) -> dict[str, str]:
        self.detector.check_supports_jets()
        launcher = self.create_simulator().launcher
        versions = {"pfa": VERSION, **launcher.versions(), "pythia": get_pythia_version(launcher)}
        vars(self).pop("_network_file", None)  # Clear the cached property, since the file may have changed.
        if self._network_file:
            from .reconstruction.reclustering.model import load_network

            load_network(self._network_file.path)  # An invalid file is reported before any trial starts.
            versions["network"] = self._network_file.digest[:12]
        return versions

    @override
    def reference_design(self) -> Design:
        values = flatten_settings(self._varied_settings)
        return {parameter.name: values[parameter.name] for parameter in self.parameters()}

    @override
    def held_parameters(self) -> dict[Parameter, ParameterValue]:
        searched_names = {parameter.name for parameter in self.parameters()}
        return {
            create_default_parameter(name, value): value
            for name, value in flatten_settings(self._varied_settings).items()
            if name not in searched_names
        }

    @override
    def expected_cost(self) -> Cost:
        dijet_gev = self.events * self.ecm_gev
        reconstruction_s = dijet_gev * _RECONSTRUCTION_S_PER_GEV
        if self.vary == "algorithm":
            # The events are simulated only once, for all designs.
            return Cost(self.events, worker_seconds=reconstruction_s)
        simulated_gev = dijet_gev + self.calibration_events * _MEAN_CALIBRATION_PARTICLE_GEV
        total_s = reconstruction_s + simulated_gev * _SIMULATION_S_PER_GEV
        return Cost(self.events + self.calibration_events, worker_seconds=total_s)

    @override
    def check(self, designs: Sequence[Design]) -> list[Verdict]:
        settings = self._varied_settings
        check_names("parameter", (name for design in designs for name in design), flatten_settings(settings))
        return [check_design_settings(type(settings), apply_design(settings, design)) for design in designs]

    @override
    def exact_metrics(self, designs: Sequence[Design]) -> dict[str, FloatArray]:
        channel_counts = np.array([self._with_design(design).detector.count_channels() for design in designs])
        return {"channels_million": channel_counts / 1e6}

    @override
    def engine_name(self) -> str:
        return get_engine_label(self.shortcuts)

    @override
    def in_full(self) -> Self:
        return self.model_copy(update={"shortcuts": False})

    @override
    def repeated_plan(self, design: Design, seed: int, repeats: int) -> Task:
        return self.larger_plan(design, seed, repeats)

    @override
    def larger_plan(self, design: Design, seed: int, factor: int) -> Task:
        return build_graph(self.model_copy(update={"events": factor * self.events}), design, seed)

    @override
    def files(self, design: Design) -> dict[str, str]:
        from .simulation.compact_xml import build_compact_xml

        evaluator = self._with_design(design)
        return {
            "compact.xml": build_compact_xml(evaluator.detector),
            "april.json": evaluator.april.model_dump_json(indent=2),
        }

    def create_simulator(self) -> Geant4Simulator:
        """Return the Geant4 simulation of `detector`, with this evaluator's physics settings."""
        from .simulation.geant4 import Geant4Simulator

        return Geant4Simulator(self.ddsim.launcher(self.physics), self.detector, self.physics, self.shortcuts)

    def create_calibration_task(self) -> Task:
        """Return the task that returns the `Calibration` of `detector`.

        A default detector with default physics has a shipped calibration. A search over detectors never uses it, so
        that all designs are calibrated with the same number of particles.
        """
        from .simulation.samples import create_calibration_task

        has_defaults = self.detector == Detector(kind=self.detector.kind) and self.physics == HadronPhysics()
        if has_defaults and self.vary == "algorithm":
            return Task("calibration", partial(load_shipped_calibration, self.detector.kind))
        return create_calibration_task(self.create_simulator(), self.calibration_events)

    @property
    def _varied_settings(self) -> April | Detector:
        return self.april if self.vary == "algorithm" else self.detector

    @cached_property
    def _network_file(self) -> SourceFile | None:
        """The network file as the last `prepare` read it, or None if the algorithm uses no network."""
        if self.april.reclustering != "full":
            return None
        return SourceFile.from_path(self.april.sharing.get_network_path())

    def _with_design(self, design: Design) -> Self:
        """Return a copy of this evaluator whose varied settings have the values of `design`."""
        field_name = "april" if self.vary == "algorithm" else "detector"
        settings = self._varied_settings.parse_table(apply_design(self._varied_settings, design), "design")
        return self.model_copy(update={field_name: settings})


def _compute_totals_gev(
    detector: Detector, april: April, network_file: SourceFile | None, calibration: Calibration, chunk: DigitizedChunk
) -> FloatArray:
    """Return the reconstructed total energy of each barrel event in `chunk`."""
    from .reconstruction.pipeline import Reconstruction

    reconstruct = Reconstruction(detector.build_layout(), calibration, april)
    barrel_events = [(event, truth) for event, truth in chunk if is_barrel_event(truth)]
    try:
        return np.array([compute_total_energy_gev(reconstruct(event), truth) for event, truth in barrel_events])
    finally:
        # Also after an error, which must not be attributed to the design if an edit of the file caused it.
        if network_file:
            network_file.check_unchanged()
