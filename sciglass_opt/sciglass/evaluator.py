"""The evaluator of the SciGlass barrel, a projective calorimeter of glass towers.

It measures two metrics from E/p, the energy of the 3×3 towers around an event's most energetic tower divided by the
momentum of the primary particle. `e_over_p` is the mean E/p of electrons. `pion_rejection` is 1 / (the fraction of
pions above the E/p cut that keeps a specified fraction of electrons). The tower count and the glass mass are exact.

The events come from one of two engines: Geant4, or the much faster replay of showers that Geant4 has simulated once.
"""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, NamedTuple, Self, override

import numpy as np
from pydantic import Field, model_validator

from sciglass_opt.core.settings import Lowercase
from sciglass_opt.evaluation import (
    CheapEngine,
    Cost,
    Design,
    DesignColumns,
    Evaluator,
    FloatArray,
    Integer,
    LowFidelityEstimator,
    Measurement,
    Metric,
    Parameter,
    ParameterValue,
    Real,
    Verdict,
)
from sciglass_opt.evaluation.evaluator import build_graph, build_metrics_task
from sciglass_opt.execution.tasks import Task
from sciglass_opt.simulation import Ddsim, Gun, Physics, Shortcuts
from sciglass_opt.simulation.ddsim.launcher import Launcher
from sciglass_opt.simulation.geometry import Overlap, find_overlaps
from sciglass_opt.simulation.physics import get_engine_label
from sciglass_opt.simulation.rejection import estimate_pion_rejection
from sciglass_opt.simulation.sources.guns import TransverseGun

from .analysis.curves import build_rejection_curves, build_spectrum_curves
from .analysis.e_over_p import ELECTRON_PDG, PION_PDG, estimate_mean_e_over_p, select_gun_chunks
from .barrel import FAMILY_COUNT, FORWARD_FAMILY_COUNT, TOLERANCE_CM, Barrel
from .design import REFERENCE, BarrelDesign
from .fast_physics import SHORTCUTS
from .geant4 import Geant4Engine
from .geometry.compact_xml import build_compact_xml
from .geometry.epic import epic_families
from .geometry.families import Families
from .geometry.validity import BarrelCheckResult, check_designs, compute_valid_z_spans_cm
from .replay.engine import ReplayEngine
from .replay.library import ShowerLibrary
from .replay.settings import ReplaySettings

if TYPE_CHECKING:
    from matplotlib.figure import Figure

VERSION = "1"
"""Stored with each campaign. Increment it when a change to this package changes the metrics of a design."""
_MAX_EVENT_COUNT = 10**7
_MAX_CHUNK_COUNT = 10**4

# These costs were measured on the reference design, on one core.
_START_UP_S = 2.0
_FULL_PHYSICS_S_PER_GEV = 0.0105
_FAST_PHYSICS_S_PER_GEV = 0.0038
_REPLAY_S_PER_DESIGN = 0.3

_HIGH_STATISTICS_PASS_COUNT = 4
"""How many times a high-statistics estimate replays each shower of the library. An ordinary one replays it once."""

_Momentum = Annotated[float, Field(ge=0.01, le=1000)]


class _Guns(NamedTuple):
    """The particle guns of the three samples that measure a design."""

    e_over_p_electrons: Gun
    rejection_electrons: Gun
    rejection_pions: Gun


class SciGlass(Evaluator):
    """The SciGlass barrel calorimeter, simulated with Geant4.

    Its methods accept a design either as a `BarrelDesign`, or as a mapping in the nested or the flat form.
    """

    log_p_label: ClassVar[str] = "log P: the z span in cm"
    earlier_settings: ClassVar[Mapping[str, Any]] = {"shortcuts": False}

    name: Literal["sciglass"] = "sciglass"
    """The evaluator's entry point."""
    engine: Annotated[Literal["geant4", "replay"], Lowercase] = "geant4"
    """What measures a trial: `geant4`, or the `replay` of stored showers. Verification always uses Geant4."""
    shortcuts: bool = True
    """Whether trials use faster, coarser Geant4 settings. It has no effect unless `physics` has its default values."""
    electrons: int = Field(default=2000, ge=2, le=_MAX_EVENT_COUNT)
    """The number of events in each of the two electron samples."""
    pions: int = Field(default=10000, ge=2, le=_MAX_EVENT_COUNT)
    """The number of events in the π⁻ sample."""
    e_over_p_momentum_gev: float = Field(default=2.0, ge=0.01, le=1000)
    """The momentum of the electrons for `e_over_p`."""
    rejection_momentum_gev: float = Field(default=1.0, ge=0.01, le=1000)
    """The momentum of the electrons and pions for `pion_rejection`."""
    rejection_pt_gev: float | None = Field(default=None, ge=0.01, le=1000)
    """If set, the particles for `pion_rejection` have this transverse momentum instead of a fixed total momentum."""
    scan_pt_gev: tuple[_Momentum, ...] = Field(default=(0.5, 1.0, 2.0), max_length=30, exclude=True)
    """The transverse momenta at which verification measures the pion rejection. It may change between runs."""
    eta_min: float = Field(default=-1.7, ge=-10)
    """The lower bound of the particles' pseudorapidity. It is independent of the range that a design covers."""
    eta_max: float = Field(default=1.3, le=10)
    """The upper bound of the particles' pseudorapidity."""
    efficiency: float = Field(default=0.95, gt=0, lt=1)
    """The fraction of the electrons that the E/p cut keeps."""
    threshold_mev: float = Field(default=7.3, ge=0)
    """The energy above which a tower contributes to a cluster."""
    chunk_events: int = Field(default=2000, ge=2, le=10**5)
    """The maximum number of events in one Geant4 run and one cache entry."""
    physics: Physics = Physics()
    replay: ReplaySettings = ReplaySettings()
    barrel: Barrel = Barrel()
    reference: BarrelDesign = REFERENCE
    ddsim: Ddsim = Field(default_factory=Ddsim, exclude=True)

    @model_validator(mode="after")
    def _check_samples(self) -> Self:
        if self.eta_min >= self.eta_max:
            raise ValueError(f"eta_min should be below eta_max (got {self.eta_min:g} and {self.eta_max:g})")
        max_event_count = max(self.electrons, self.pions)
        if max_event_count > _MAX_CHUNK_COUNT * self.chunk_events:
            raise ValueError(
                f"a sample may have at most {_MAX_CHUNK_COUNT} chunks, but {max_event_count} events need more at "
                f"chunk_events = {self.chunk_events}; raise chunk_events"
            )
        return self

    # Parameters and metrics

    @override
    def parameters(self) -> list[Parameter]:
        family_numbers = range(1, FAMILY_COUNT + 1)
        return [
            *(Real(f"flare_deg_{number}", 0.0, 2.0) for number in family_numbers),
            *(Integer(f"towers_forward_{number}", 0, 15) for number in family_numbers[:FORWARD_FAMILY_COUNT]),
            *(Integer(f"towers_backward_{number}", 0, 15) for number in family_numbers),
        ]

    @override
    def held_parameters(self) -> dict[Parameter, ParameterValue]:
        sizes_cm = {f"length_cm_{number}": length for number, length in enumerate(self.barrel.length_cm, start=1)}
        sizes_cm["half_height_cm"] = self.barrel.half_height_cm
        sizes_cm["half_width_cm"] = self.barrel.half_width_cm
        return {Real(name, size_cm / 2, 2 * size_cm): size_cm for name, size_cm in sizes_cm.items()}

    @override
    def metrics(self) -> list[Metric]:
        pt_gev = self.rejection_pt_gev
        momentum_label = f"pT = {pt_gev:g} GeV" if pt_gev else f"{self.rejection_momentum_gev:g} GeV"
        return [
            Metric("e_over_p", "maximize", 0.80, label=f"Mean E/p of {self.e_over_p_momentum_gev:g} GeV electrons"),
            Metric("pion_rejection", "maximize", 10**1.7, log=True, label=f"Pion rejection at {momentum_label}"),
            Metric("tower_count", "minimize", 15_000, label="Towers", exact=True),
            Metric("glass_mass_kg", "minimize", 60_000, label="Glass mass (kg)", exact=True),
        ]

    @override
    def reference_design(self) -> Design:
        return self.reference.flat()

    # Geometry

    @override
    def check(self, designs: Sequence[Design | BarrelDesign]) -> list[BarrelCheckResult]:
        """Return whether each of `designs` fits in the barrel, with its margin and its z span in cm."""
        return check_designs(self.barrel, [_parse_design(design) for design in designs])

    def overlaps(self, designs: Sequence[Design | BarrelDesign]) -> list[list[Overlap]]:
        """Return the overlaps that ROOT's TGeo finds in each of `designs`, deepest first, at the tolerance of `check`.

        Raises:
            UserError: A design has no towers on one side, or is otherwise impossible to build.
        """
        return find_overlaps(self._create_launcher(), map(self.compact_xml, designs), TOLERANCE_CM)

    @override
    def deep_check(self, designs: Sequence[Design]) -> list[Verdict]:
        return [_convert_overlaps(overlaps) for overlaps in self.overlaps(designs)]

    @override
    def exact_metrics(self, designs: Sequence[Design | BarrelDesign]) -> dict[str, FloatArray]:
        barrel = self.barrel
        families = Families.from_designs(barrel, [_parse_design(design) for design in designs])
        towers_per_row = families.tower_count.sum(axis=(1, 2)).astype(np.float64)
        row_mass_kg = families.compute_row_volume_cm3(barrel.front_radius_cm) * barrel.glass.density_g_cm3 / 1000
        return {
            "tower_count": barrel.total_row_count * towers_per_row,
            "glass_mass_kg": barrel.total_row_count * row_mass_kg,
        }

    @override
    def log_p(self, designs: DesignColumns) -> FloatArray:
        """Return the z span in cm of each of `designs`, or minus infinity if it is invalid (the paper's eq. 4.1)."""
        return compute_valid_z_spans_cm(self.barrel, Families.from_columns(self.barrel, designs))

    @override
    def check_identity(self) -> Any:
        return [VERSION, self.barrel.model_dump(mode="json")]

    def compact_xml(self, design: Design | BarrelDesign) -> str:
        """Return `design` as a self-contained compact file for DD4hep. Raise `UserError` if it cannot be built."""
        return build_compact_xml(self.barrel, _parse_design(design))

    # Measurement

    @override
    def prepare(self) -> dict[str, str]:
        return {"sciglass": VERSION, **self._create_launcher().versions()}

    @override
    def tasks(self, design: Design | BarrelDesign, seed: int, repeat_count: int = 1) -> list[Task]:
        """Return the tasks that measure `design` with `seed`, on `repeat_count` times the configured events."""
        event_counts = _assign_event_counts(self._create_guns(), self.electrons, self.pions)
        if self.engine == "replay":
            total_event_counts = [repeat_count * event_count for event_count in event_counts.values()]
            return [self.create_replay_engine().create_task(_parse_design(design), total_event_counts, seed)]
        return self._create_geant4_engine().create_tasks(_parse_design(design), event_counts, seed, repeat_count)

    @override
    def reduce(self, results: Sequence[Any]) -> dict[str, Measurement]:
        guns = self._create_guns()
        electron_chunks = select_gun_chunks(guns.rejection_electrons, results)
        pion_values = np.concatenate(select_gun_chunks(guns.rejection_pions, results))
        return {
            "e_over_p": estimate_mean_e_over_p(select_gun_chunks(guns.e_over_p_electrons, results)),
            "pion_rejection": estimate_pion_rejection(electron_chunks, pion_values, self.efficiency),
        }

    @override
    def repeated_plan(self, design: Design, seed: int, repeats: int) -> Task:
        return build_metrics_task(self, design, self.tasks(design, seed, repeats))

    @override
    def larger_plan(self, design: Design, seed: int, factor: int) -> Task:
        return build_graph(self._scale_event_counts(factor), design, seed)

    @override
    def expected_cost(self) -> Cost:
        if self.engine == "replay":
            return Cost(sum(self._get_library_sizes().values()), worker_seconds=_REPLAY_S_PER_DESIGN)
        event_counts = _assign_event_counts(self._create_guns(), self.electrons, self.pions)
        rng = np.random.default_rng(0)
        total_energy_gev = 0.0
        for gun, event_count in event_counts.items():
            momentum_gev, _, _ = gun.draw_kinematics(1000, rng)
            total_energy_gev += event_count * float(momentum_gev.mean())
        seconds_per_gev = _FAST_PHYSICS_S_PER_GEV if self._get_shortcuts() else _FULL_PHYSICS_S_PER_GEV
        return Cost(sum(event_counts.values()), worker_seconds=_START_UP_S + total_energy_gev * seconds_per_gev)

    # Engines

    @override
    def engine_name(self) -> str:
        if self.engine == "replay":
            return "replay"
        return get_engine_label(uses_shortcuts=self._get_shortcuts() is not None)

    @override
    def in_full(self) -> Self:
        return self.model_copy(update={"engine": "geant4", "shortcuts": False})

    @override
    def cheap_engine(self) -> CheapEngine:
        return CheapEngine("replay", self.create_replay_engine().create_library_tasks(), self._create_estimator)

    def create_replay_engine(self) -> ReplayEngine:
        """Return the engine that measures designs by replaying the shower libraries of `[evaluator.replay]`."""
        return ReplayEngine(self._create_geant4_engine(), self._get_library_sizes(), self.replay.seed, self.efficiency)

    # The report

    @override
    def studies(self, design: Design, seed: int, factor: int) -> list[Task]:
        """Return tasks for the E/p spectra of the events of `larger_plan`, and for the pion rejection against pT."""
        verification_tasks = self._scale_event_counts(factor).tasks(design, seed)
        tasks = [Task("spectra", partial(build_spectrum_curves, self._create_guns()), tuple(verification_tasks))]
        if self.scan_pt_gev:
            tasks.append(self._create_pt_scan_task(_parse_design(design), seed, factor))
        return tasks

    @override
    def draw(self, design: Design | BarrelDesign) -> Figure:
        from .geometry.plot import draw_side_view

        return draw_side_view(self.barrel, _parse_design(design), (self.eta_min, self.eta_max))

    @override
    def files(self, design: Design) -> dict[str, str]:
        return {"compact.xml": self.compact_xml(design), "epic.xml": epic_families(self.barrel, _parse_design(design))}

    def _create_pt_scan_task(self, design: BarrelDesign, seed: int, event_factor: int) -> Task:
        """Divide `event_factor` times the configured events equally among the points of `scan_pt_gev`."""
        gun_pairs = [self._create_gun_pair(TransverseGun, pt_gev) for pt_gev in sorted(set(self.scan_pt_gev))]
        point_settings = self._scale_event_counts(event_factor / len(gun_pairs))
        guns = [gun for gun_pair in gun_pairs for gun in gun_pair]
        event_counts = _assign_event_counts(guns, point_settings.electrons, point_settings.pions)
        chunk_tasks = self._create_geant4_engine().create_tasks(design, event_counts, seed)
        return Task("scan", partial(build_rejection_curves, gun_pairs, self.efficiency), tuple(chunk_tasks))

    def _create_estimator(self, *libraries: ShowerLibrary) -> LowFidelityEstimator:
        """Return the function with which a search estimates the metrics of a design by replaying `libraries`."""
        engine = self.create_replay_engine()
        replay_functions = {}
        for high_statistics, pass_count in ((False, 1), (True, _HIGH_STATISTICS_PASS_COUNT)):
            event_counts = [pass_count * shower_count for shower_count in engine.library_sizes.values()]
            replay_functions[high_statistics] = engine.create_replay_function(libraries, event_counts, seed=pass_count)

        def estimate_metrics(design: Design, high_statistics: bool) -> dict[str, Measurement]:
            replay_design = replay_functions[high_statistics]
            return self.reduce([replay_design(_parse_design(design))])

        return estimate_metrics

    def _scale_event_counts(self, factor: float) -> Self:
        electron_count = max(round(factor * self.electrons), 2)
        pion_count = max(round(factor * self.pions), 2)
        return self.model_copy(update={"electrons": electron_count, "pions": pion_count})

    def _create_guns(self) -> _Guns:
        e_over_p_electrons = Gun(ELECTRON_PDG, self.e_over_p_momentum_gev, self.eta_min, self.eta_max)
        if self.rejection_pt_gev:
            return _Guns(e_over_p_electrons, *self._create_gun_pair(TransverseGun, self.rejection_pt_gev))
        return _Guns(e_over_p_electrons, *self._create_gun_pair(Gun, self.rejection_momentum_gev))

    def _create_gun_pair(self, gun_class: type[Gun], momentum_gev: float) -> tuple[Gun, Gun]:
        """Return an electron gun and a pion gun with the same momentum."""
        electron_gun = gun_class(ELECTRON_PDG, momentum_gev, self.eta_min, self.eta_max)
        pion_gun = gun_class(PION_PDG, momentum_gev, self.eta_min, self.eta_max)
        return electron_gun, pion_gun

    def _get_library_sizes(self) -> dict[Gun, int]:
        return _assign_event_counts(self._create_guns(), self.replay.electrons, self.replay.pions)

    def _create_geant4_engine(self) -> Geant4Engine:
        return Geant4Engine(
            launcher=self._create_launcher(),
            barrel=self.barrel,
            physics=self.physics,
            shortcuts=self._get_shortcuts(),
            max_chunk_size=self.chunk_events,
            threshold_gev=self.threshold_mev / 1000,
        )

    def _get_shortcuts(self) -> Shortcuts | None:
        """Return the faster Geant4 settings, unless they are disabled or would override the user's own physics."""
        return SHORTCUTS if self.shortcuts and self.physics == Physics() else None

    def _create_launcher(self) -> Launcher:
        return self.ddsim.launcher(self.physics)


def _parse_design(design: Design | BarrelDesign) -> BarrelDesign:
    return design if isinstance(design, BarrelDesign) else BarrelDesign.parse_table(design, "design")


def _assign_event_counts(guns: Iterable[Gun], electron_count: int, pion_count: int) -> dict[Gun, int]:
    """Return the event count of each distinct gun. Two electron guns with equal momenta become one sample."""
    return {gun: electron_count if gun.pdg == ELECTRON_PDG else pion_count for gun in guns}


def _convert_overlaps(overlaps: Sequence[Overlap]) -> Verdict:
    """Return the check result for a design with `overlaps`, which are sorted deepest first."""
    if not overlaps:
        return Verdict(0)
    return Verdict(-overlaps[0].depth_cm, str(overlaps[0]))
