import dataclasses

import pytest

from sciglass_opt.evaluation import Metric
from sciglass_opt.reports import ReportData


@pytest.fixture(scope="session")
def create_report_data():
    """Return a function that builds the data of a campaign without trials, with some fields replaced."""
    empty_data = ReportData(
        campaign_name="test",
        state="finished",
        settings={"seed": 1, "optimizer.name": "sobol", "evaluator.name": "function"},
        versions={},
        objectives=[Metric("loss", "minimize", 1), Metric("gain", "maximize", 1, log=True)],
        constraints=[],
        trials=[],
        engine_names={},
        region=None,
        log_p_label="log P",
        cross_validation={},
        verification=None,
        wall_seconds=0,
        seconds_by_activity={"Feasible region": 0, "Screening": 0},
        finalist_file_names=[],
        draw_design=lambda _: None,
    )
    return lambda **fields: dataclasses.replace(empty_data, **fields)
