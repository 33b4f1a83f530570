"""The part of a detector that a material metric counts, and the geometry queries on that part."""

from dataclasses import dataclass
from typing import Any, Self

from sciglass_opt.compact.geometry.documents import DdsimFiles
from sciglass_opt.compact.metrics.definition import MetricContext
from sciglass_opt.compact.metrics.settings import CompactMetricSettings
from sciglass_opt.core.errors import UserError, prefix_errors
from sciglass_opt.core.settings import check_names
from sciglass_opt.simulation.ddsim.launcher import Launcher
from sciglass_opt.simulation.geometry import GeometryError, run_geometry_query

_VERSION = 1
"""Part of the cache keys. Increment it when a change to a material query changes its result."""


@dataclass(frozen=True)
class MaterialSelection:
    """The volumes that count for a material metric. The world volume's own material never counts.

    Attributes:
        launcher: The ddsim installation that builds the geometry.
        detectors: The subdetectors that count, with those nested in them. If there are none, all count.
        materials: The materials that count. If there are none, all count.
    """

    launcher: Launcher
    detectors: tuple[str, ...] = ()
    materials: tuple[str, ...] = ()

    @classmethod
    def from_settings(cls, settings: CompactMetricSettings, context: MetricContext) -> Self:
        """Return the selection of the metric with `settings`.

        Raises:
            UserError: The reference design of `context` lacks one of the subdetectors or materials.
        """
        selection = cls(context.launcher, tuple(sorted({*settings.detectors})), tuple(sorted({*settings.materials})))
        if selection.detectors or selection.materials:
            valid_names = selection.run_query(context.reference_files, "material_names")
            with prefix_errors("detectors"):
                check_names("detector", selection.detectors, valid_names["detectors"])
            with prefix_errors("materials"):
                check_names("material", selection.materials, valid_names["materials"])
        return selection

    def get_cache_key_fields(self) -> dict[str, Any]:
        """Return what determines a query's result besides the geometry and its arguments, as JSON data."""
        names = {"detectors": self.detectors, "materials": self.materials}
        return {"version": _VERSION, **names, **self.launcher.versions()}

    def run_query(self, files: DdsimFiles, query: str, **arguments: Any) -> Any:
        """Return the result of the material `query` with `arguments` on the compact `files`.

        Raises:
            UserError: DD4hep cannot build the detector, or TGeo does not support one of its shapes.
            InfrastructureError: ddsim fails or exceeds its timeout.
        """
        try:
            return run_geometry_query(
                self.launcher, files, query, detectors=self.detectors, materials=self.materials, **arguments
            )
        except GeometryError as error:
            raise UserError(f"cannot measure the detector's material: {error}") from None
