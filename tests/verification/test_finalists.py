from dataclasses import replace

from sciglass_opt.evaluation import Measurement, Metric
from sciglass_opt.evaluation.constraints import Constraint
from sciglass_opt.evaluation.trials import Trial
from sciglass_opt.verification import select_finalists

SIGNAL, PURITY = Metric("signal", "maximize", 0.0), Metric("purity", "maximize", 1.0, log=True)


def create_trials(rows):
    """Return a trial for each row of signal and purity. The first is the reference."""
    return [
        Trial(
            number,
            {"n": number},
            "sobol" if number else "reference",
            state="measured",
            metrics={"signal": Measurement(signal, 0), "purity": Measurement(purity, 1)},
        )
        for number, (signal, purity) in enumerate(rows)
    ]


def test_select_finalists_exhausts_the_pareto_front_before_the_next_front():
    trials = create_trials([(9, 99), (8, 10), (7.9, 10.1), (1, 1000), (5, 5), (4, 4)])
    assert [trial.number for trial in select_finalists(trials, [SIGNAL, PURITY], [], 4)] == [1, 3, 2, 4]


def test_select_finalists_drops_duplicates_of_a_finalist_and_of_the_reference():
    trials = create_trials([(5, 9), (9, 9), (8, 9), (8, 9), (6, 9)])
    trials = [replace(trial, design={"n": value}) for trial, value in zip(trials, [0, 0, 1, 1, 2], strict=True)]
    assert [trial.number for trial in select_finalists(trials, [SIGNAL], [], 3)] == [2, 4]


def test_select_finalists_takes_half_from_trials_well_within_a_noisy_constraint():
    trials = create_trials([(1, 20), (9, 10.1), (8, 10.5), (7, 11), (6, 13), (5, 14), (4, 15)])
    finalists = select_finalists(trials, [SIGNAL], [Constraint(PURITY, "min", 10)], 3)
    assert [trial.number for trial in finalists] == [4, 5, 1]


def test_select_finalists_accepts_values_near_the_largest_float():
    trials = create_trials([(1, 20), (-1.7e308, 1e300), (1.7e308, 2), (3, 30)])
    assert {trial.number for trial in select_finalists(trials, [SIGNAL, PURITY], [], 3)} == {1, 2, 3}
