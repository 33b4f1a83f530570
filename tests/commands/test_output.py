import json
from dataclasses import dataclass

import pytest

from sciglass_opt.commands.output import print_metrics, print_result
from sciglass_opt.core.errors import UserError
from sciglass_opt.evaluation import Cost, EvaluationResult, Measurement, Verdict


@dataclass
class Scores:
    auc: Measurement
    omitted: None
    by_energy: dict[str, float]


def test_print_metrics_indents_a_nested_table_and_omits_none(capsys):
    print_metrics(Scores(Measurement(0.9, 0.012), None, {"1-2 GeV": 0.123456}))
    assert capsys.readouterr().out.splitlines() == [
        "auc                       0.900 ± 0.012",
        "by_energy",
        "  1-2 GeV                 0.1235",
    ]


def test_print_result_as_json_has_the_metrics_the_seed_and_the_cost(capsys):
    result = EvaluationResult(Verdict(1), {"depth": Measurement(2, 0.5)}, Cost(10, 1, 2, 0.25))
    print_result(result, "geant4", seed=7, as_json=True)
    assert json.loads(capsys.readouterr().out) == {
        "metrics": {"depth": {"value": 2, "error": 0.5}},
        "engine": "geant4",
        "seed": 7,
        "events": 10,
        "computed": 1,
        "cache_hits": 2,
        "worker_seconds": 0.25,
    }


def test_print_result_rejects_an_invalid_design():
    with pytest.raises(UserError, match=r"^the design is invalid: too thick$"):
        print_result(EvaluationResult(Verdict(-1, "too thick")), "geant4", seed=0, as_json=False)
