from pathlib import Path

import pytest

from sciglass_opt.compact import Compact
from sciglass_opt.compact.metrics.material.selection import MaterialSelection
from sciglass_opt.execution.cache import Cache
from sciglass_opt.execution.tasks import execute_graph
from sciglass_opt.simulation import Ddsim

DATA_DIRECTORY = Path(__file__).parents[3] / "data/material"


@pytest.fixture(scope="session")
def build_evaluator():
    """Return a function that creates an evaluator of `parts.xml` from its `measure` table and further settings."""

    def build_with_metrics(measure, **settings):
        vary = {"plate_mm": {"real": [5, 20], "unit": "mm", "constant": "plate"}}
        return Compact(
            folder=DATA_DIRECTORY, file="parts.xml", check_overlaps=False, vary=vary, measure=measure, **settings
        )

    return build_with_metrics


@pytest.fixture(scope="session")
def part_files(build_evaluator):
    """The compact files of the reference design of `parts.xml`."""
    geometry_task = build_evaluator({"mass_kg": {}}).create_geometry_task({"plate_mm": 10.0})
    return execute_graph(geometry_task, Cache(enabled=False)).value


@pytest.fixture(scope="session")
def select_parts():
    """Return a function that creates a `MaterialSelection` from lists of names."""
    return lambda detectors, materials=(): MaterialSelection(Ddsim().launcher(), tuple(detectors), tuple(materials))
