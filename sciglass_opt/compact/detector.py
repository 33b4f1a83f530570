"""The geometry half of the `compact` evaluator, which turns a design into DD4hep compact files.

A design is a value for each parameter in `[evaluator.vary]`. The reference design is the one that the user's XML
describes. The subclass in simulator.py adds the settings of Geant4.
"""

import operator
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Annotated, override

from pydantic import Field, field_serializer

from sciglass_opt.core.errors import UserError
from sciglass_opt.core.settings import ScalarOrList
from sciglass_opt.declarative.evaluator import MAX_PARAMETER_COUNT, DeclarativeEvaluator, IdentifierKeys
from sciglass_opt.evaluation import Design
from sciglass_opt.execution.cache import Cache
from sciglass_opt.execution.source_files import REVISION, SOURCE_KEY_PREFIX
from sciglass_opt.execution.tasks import Task, hash_json
from sciglass_opt.simulation import Ddsim, Physics
from sciglass_opt.simulation.ddsim.launcher import Launcher
from sciglass_opt.simulation.ddsim.plugin_bundle import PluginBundle
from sciglass_opt.simulation.geometry import SensitiveTypes
from sciglass_opt.simulation.plugins.build import build_plugins, get_plugin_variables
from sciglass_opt.simulation.plugins.settings import MAX_PLUGIN_COUNT, PluginSettings

from .geometry.documents import DdsimFiles
from .geometry.factories import list_factory_references, resolve_plugin_paths
from .geometry.inspection import DetectorInfo, inspect_detector
from .geometry.reader import CompactReader
from .geometry.sensitivity import find_inert_parameter
from .geometry.settings import XmlDerivedSettings, XmlParameterSettings
from .geometry.tasks import GeometryTaskBuilder
from .geometry.variants import DetectorVariants

_DIGEST_LENGTH = 16
_MAX_LISTED_TARGET_COUNT = 3
_OWNERSHIP_KEY = "innermost-detector"
"""Part of the cache key if subdetectors are nested or reflected, since older cached events have wrong `deposit_gev`."""


def format_source_versions(digests: Mapping[str, str]) -> dict[str, str]:
    """Return `digests`, which are by description of a user's file or code, as entries for `Evaluator.prepare`.

    The journal stores the entries, and a campaign does not resume once one differs. Never reword a description.
    """
    return {SOURCE_KEY_PREFIX + description: digest[:_DIGEST_LENGTH] for description, digest in digests.items()}


def format_revision_versions(is_affected: Mapping[str, bool]) -> dict[str, str]:
    """Return an entry for `Evaluator.prepare` for each corrected defect that `is_affected` maps to True.

    A stored campaign that lacks such an entry measures its trials again when it resumes. Never change a name.
    """
    return {REVISION + name: "2" for name in is_affected if is_affected[name]}


class CompactDetector(DeclarativeEvaluator):
    """The compact files, the parameters that edit them, and the ddsim that builds them.

    Validating the settings reads no file. The XML is read, and DD4hep is run, when a method first needs them.
    """

    file: str
    """The detector's DD4hep compact file. `${NAME}` in its path is an environment variable."""
    vary: Annotated[Mapping[str, XmlParameterSettings], IdentifierKeys] = Field(
        min_length=1, max_length=MAX_PARAMETER_COUNT
    )
    plugins: Annotated[tuple[PluginSettings, ...], ScalarOrList] = Field(
        default=(), max_length=MAX_PLUGIN_COUNT, exclude_if=lambda plugins: not plugins
    )
    """Your DD4hep plugins: directories of C++ sources, CMake projects or built libraries. See [Plugins](plugins.md)."""
    check_overlaps: bool = True
    """Whether TGeo checks each design for overlapping volumes before it is simulated."""
    overlap_tolerance_mm: float = Field(default=0.1, gt=0)
    """A design is invalid if it has a new overlap deeper than this, or deepens one of the reference design by more."""
    derive: Annotated[Mapping[str, XmlDerivedSettings], IdentifierKeys] = Field(
        default_factory=dict, max_length=MAX_PARAMETER_COUNT, exclude_if=operator.not_
    )
    ddsim: Ddsim = Field(default_factory=Ddsim, exclude=True)

    @field_serializer("plugins", when_used="json")
    def _count_plugins(self, plugins: tuple[PluginSettings, ...]) -> int:
        """The journal stores their count and, from `prepare`, their digest, so that a plugin's path may change."""
        return len(plugins)

    @override
    def set_cache(self, cache: Cache) -> None:
        vars(self)["_build_cache"] = cache

    @override
    def prepare(self) -> dict[str, str]:
        """Check the detector in DD4hep, and return the versions of the simulator and the digests of the user's files.

        Raises:
            UserError: A file or a parameter is invalid, DD4hep cannot build the detector, or a parameter has no effect.
        """
        self.check_derived_values_are_used(self._variants.derived, "add constant or xpath")
        self._check_parameters_have_effect()
        source_versions = format_source_versions(self._compute_geometry_digests())
        return {**self._launcher.versions(), **super().prepare(), **self._get_geometry_revisions(), **source_versions}

    @override
    def reference_design(self) -> Design:
        return self._detector_info.reference_design

    @override
    def files(self, design: Design) -> dict[str, str]:
        """Return the compact file of `design` and its includes, with the user's comments, as `compact/NAME`."""
        return {f"compact/{name}": text for name, text in self._variants.apply_design(design).texts.items()}

    @override
    def remarks(self, max_overlap_count: int | None = 5) -> list[Task]:
        """Return the task that lists the reference design's overlaps: up to `max_overlap_count`, or all if None."""
        return self._geometry_builder.create_overlap_message_tasks(max_overlap_count)

    def create_geometry_task(self, design: Design) -> Task:
        """Return the task whose value is the compact files of `design`, or a `Verdict` if its geometry is invalid."""
        return self._geometry_builder.create_geometry_task(self._build_ddsim_files(design))

    def get_command_prefix(self) -> tuple[str, ...]:
        """Return the arguments to prepend to a command, to run it in ddsim's environment with the plugins."""
        return self._launcher.get_command_prefix()

    def describe_detector(self) -> str:
        """Return a listing of each parameter's reference value and the attributes that it sets, and the collections."""
        info = self._detector_info
        derived_values = self._variants.compute_derived_values(info.reference_design)
        lines = []
        for name, value in (info.reference_design | derived_values).items():
            lines.append(f"{name} = {value} {self._variants.target_settings[name].unit}".rstrip())
            lines += [f"  {target.label}" for target in self._variants.targets[name]]
        collections = dict.fromkeys(readout.collection for readout in info.readouts)
        lines.append(f"Hit collections: {', '.join(collections)}")
        return "\n".join(lines)

    @property
    def _launcher(self) -> Launcher:
        """The ddsim installation, with the user's plugins."""
        return replace(self._plain_launcher, plugins=self._plugin_bundle)

    @property
    def _plain_launcher(self) -> Launcher:
        return self.ddsim.launcher(self._get_physics())

    @cached_property
    def _build_cache(self) -> Cache:
        """The cache of plugin builds, unless `set_cache` has supplied another one."""
        return Cache()

    @cached_property
    def _resolved_plugins(self) -> list[PluginSettings]:
        return resolve_plugin_paths(self.plugins, self.folder, self._plain_launcher.get_environment())

    @cached_property
    def _plugin_bundle(self) -> PluginBundle | None:
        if not self.plugins:
            return None
        used_names = list_factory_references(self._variants, self._list_steering_texts())
        return build_plugins(self._plain_launcher, self._build_cache, self._resolved_plugins, used_names)

    def _list_steering_texts(self) -> list[str]:
        """Return the texts, other than the XML, in which any identifier may be the name of a plugin's factory."""
        return []

    def _get_sensitive_types(self) -> SensitiveTypes | None:
        """Return the steering file's replacement for ddsim's classification of the sensitive detectors, if any."""
        return None

    def _has_optical_physics(self) -> bool:
        """Return whether Geant4 tracks optical photons, so that optical tables affect the hits."""
        return False

    def _get_physics(self) -> Physics | None:
        """Return the physics settings, which decide the data sets that the runtime needs."""
        return None

    @cached_property
    def _geometry_builder(self) -> GeometryTaskBuilder:
        return GeometryTaskBuilder(
            launcher=self._launcher,
            source_files=[*self._variants.merged_documents.data_files.values(), *self._dependency_files],
            reference_files=self._build_ddsim_files(self.reference_design()),
            overlap_tolerance_cm=self.overlap_tolerance_mm / 10 if self.check_overlaps else None,
        )

    @cached_property
    def _variants(self) -> DetectorVariants:
        """The XML files for every design."""
        environment = self._plain_launcher.get_environment() | get_plugin_variables(self._resolved_plugins)
        reader = CompactReader(self.file, self.folder, environment)
        midpoint_design = {parameter.name: parameter.from_unit(0.5) for parameter in self.parameters()}

        def is_allowed(selection: Design) -> bool:
            return self._check_design({**midpoint_design, **selection}).valid

        return DetectorVariants(reader, self.vary, is_allowed, self.derive)

    @cached_property
    def _detector_info(self) -> DetectorInfo:
        """The reference design, and the hit collections."""
        return inspect_detector(self._launcher, self._variants, self._get_sensitive_types())

    @cached_property
    def _inert_parameter_name(self) -> str | None:
        """The first parameter that edits the XML without changing the detector, if there is one."""
        variants = self._variants
        xml_parameters = [item for item in self.parameters() if variants.list_affected_targets(item.name)]
        return find_inert_parameter(
            self._launcher,
            xml_parameters,
            self.reference_design(),
            variants.selections,
            self._build_ddsim_files,
            self.find_inactive_values,
            self._has_optical_physics(),
        )

    def _check_parameters_have_effect(self) -> None:
        name = self._inert_parameter_name
        if name is None:
            return
        targets = self._variants.list_affected_targets(name)
        labels = "; ".join(target.label for target in targets[:_MAX_LISTED_TARGET_COUNT])
        raise UserError(
            f"evaluator.vary.{name}: the parameter sets {labels}, but that changes no shape, placement, material, "
            "readout, field or cut of the simulated detector. Set a constant or attribute that the detector's plugins "
            "read, or remove the parameter. If only a metric reads it, specify baseline and no constant or xpath"
        )

    def _build_ddsim_files(self, design: Design) -> DdsimFiles:
        """Return the compact files of `design`, with the digests of all else that determines the detector."""
        digests = [source_file.digest for source_file in self._dependency_files]
        digests += [digest for digest in self._detector_info.plugin_digests.values() if digest not in digests]
        if self._plugin_bundle:
            digests.append(self._plugin_bundle.digest)
        if self._detector_info.has_nontrivial_ownership:
            digests.append(_OWNERSHIP_KEY)
        return self._variants.apply_design(design).build_ddsim_files(digests)

    def _compute_geometry_digests(self) -> dict[str, str]:
        """Return a digest of each input of the geometry, by description."""
        documents = self._variants.merged_documents
        digests = {name: hash_json(text) for name, text in documents.canonical_texts.items()}
        for number, data_file in enumerate(documents.data_files.values(), start=1):
            digests[f"data file {number} of {documents.main_name}"] = data_file.digest
        for name, digest in self._detector_info.plugin_digests.items():
            digests[f"the plugin library {name}"] = digest
        if self._plugin_bundle:
            digests["a source or library of evaluator.plugins"] = self._plugin_bundle.digest
        if documents.environment:
            digests["the environment of DD4hep"] = hash_json(documents.environment)
        return digests

    def _get_geometry_revisions(self) -> dict[str, str]:
        variants, info = self._variants, self._detector_info
        is_affected = {
            "variables": variants.has_varied_references or variants.merged_documents.has_load_time_variables,
            "deposits": info.has_nontrivial_ownership,
        }
        return format_revision_versions(is_affected)
