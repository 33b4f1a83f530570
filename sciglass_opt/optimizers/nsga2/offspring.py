"""The population of NSGA-II (Deb et al., 2002), on pymoo.

Each individual is the search point of a design, with its objectives as losses (smaller is better) and one constraint
value G. By Deb's constraint domination, individuals are ranked by G before their losses:

- G = v / (1 + v), below 1, for a measured design whose metrics violate the constraints by v ≥ 0.
- G = 2 − margin for an invalid design, whose check gives a negative margin.
"""

import heapq
from collections.abc import Collection, Container, Iterator, Sequence
from typing import Any

import numpy as np
from pymoo.algorithms.moo.nsga2 import NSGA2
from pymoo.core.population import Population
from pymoo.core.problem import Problem as PymooProblem
from pymoo.core.termination import NoTermination

from sciglass_opt.evaluation import ParameterValue
from sciglass_opt.evaluation.constraints import compute_violation
from sciglass_opt.evaluation.pareto import MAX_LOSS, compute_losses
from sciglass_opt.evaluation.trials import ORIGIN_COPIED, ORIGIN_USER, Trial
from sciglass_opt.optimizers.base import DesignKey, Problem, get_finite_margin
from sciglass_opt.optimizers.feasibility_classifier import add_feasibility_classifier
from sciglass_opt.optimizers.sobol import CheckedDesign, generate_checked_designs

from .operators import MixedCrossover, MixedMutation

# One call of `generate_offspring` examines at most this many times the population size.
_MAX_OFFSPRING_FACTOR = 100
_MATING_STREAM, _SELECTION_STREAM = 0, 1


class OffspringGenerator:
    """Selects the population from ended trials, and generates new designs from it.

    Args:
        problem: The problem to search.
        population_size: The number of individuals that survive a selection.
        initial_trial_count: The number of valid designs before the first offspring.
    """

    def __init__(self, problem: Problem, population_size: int, initial_trial_count: int) -> None:
        self.population_size = population_size
        self._problem = problem
        self._initial_trial_count = initial_trial_count
        # The ended trials that passed the check, by number. The feasibility classifier is trained on them.
        self._evaluated_trials: dict[int, Trial] = {}
        pymoo_problem = PymooProblem(
            n_var=len(problem.parameters), n_obj=len(problem.objectives), n_ieq_constr=1, xl=0.0, xu=1.0
        )
        self._algorithm = NSGA2(
            pop_size=population_size,
            crossover=MixedCrossover(problem),
            mutation=MixedMutation(problem),
            repair=self._snap_to_designs,
        )
        self._algorithm.setup(pymoo_problem, termination=NoTermination())

    @property
    def has_parents(self) -> bool:
        """Whether `select_survivors` has received a measured or an invalid trial."""
        return bool(self._algorithm.is_initialized)

    def generate_initial_designs(
        self, initial_trials: Collection[Trial], tried_keys: Container[DesignKey]
    ) -> list[dict[str, ParameterValue]]:
        """Return valid Sobol designs, and then the invalid ones with the largest margins to fill the population.

        Args:
            initial_trials: The existing trials of generation 0. Each valid design from the user among them replaces
                one Sobol design.
            tried_keys: The keys of valid designs to skip.
        """
        user_keys = {
            self._problem.get_design_key(trial.design)
            for trial in initial_trials
            if trial.origin in (ORIGIN_USER, ORIGIN_COPIED) and trial.state != "invalid"
        }
        required_count = self._initial_trial_count - len(user_keys)
        if required_count <= 0:
            return []
        valid_designs: list[dict[str, ParameterValue]] = []

        def iterate_invalid_designs() -> Iterator[CheckedDesign]:
            """Yield the invalid designs, which can be too many to store, while filling `valid_designs`."""
            for design, check_result in generate_checked_designs(self._problem):
                if not check_result.valid:
                    yield design, check_result
                    continue
                key = self._problem.get_design_key(design)
                if key not in tried_keys and key not in user_keys:
                    valid_designs.append(design)
                    if len(valid_designs) == required_count:
                        return

        nearest_invalid = heapq.nlargest(
            self.population_size, iterate_invalid_designs(), key=lambda pair: get_finite_margin(pair[1].margin)
        )
        missing_count = max(self.population_size - len(valid_designs) - len(user_keys), 0)
        return valid_designs + [design for design, _ in nearest_invalid[:missing_count]]

    def generate_offspring(
        self, count: int, tried_keys: Container[DesignKey], step: int
    ) -> Iterator[dict[str, ParameterValue]]:
        """Yield new valid designs, and the invalid ones that are generated between them.

        Valid designs that are predicted to fail on a worker are discarded, unless there are no others.

        Args:
            count: The number of valid designs. Fewer are yielded if mating stops finding new ones.
            tried_keys: The keys of designs to skip.
            step: Selects the random stream, so that a resumed search generates the same designs.
        """
        self._set_random_stream(step, _MATING_STREAM)
        self._algorithm.n_offsprings = count
        are_all_parents_invalid = (self._algorithm.pop.get("G") > 1).all()
        problem = self._problem
        classified_problem = add_feasibility_classifier(problem, list(self._evaluated_trials.values()))
        offspring_keys: set[DesignKey] = set()
        discarded_designs: list[dict[str, ParameterValue]] = []
        valid_count = 0
        for _ in range(_MAX_OFFSPRING_FACTOR * self.population_size // count):
            offspring = self._algorithm.ask()
            if offspring is None:
                # Mating gave only duplicates. pymoo has then marked its run as ended, and its next `tell` would fail.
                self._algorithm.termination.force_termination = False
                break
            designs = [problem.design(point) for point in offspring.get("X").tolist()]
            check_results = problem.check(designs)
            predictions = check_results if classified_problem is problem else classified_problem.check(designs)
            for design, check_result, prediction in zip(designs, check_results, predictions, strict=True):
                key = problem.get_design_key(design)
                if key in tried_keys or key in offspring_keys:
                    continue
                offspring_keys.add(key)
                if check_result.valid and not prediction.valid:
                    discarded_designs.append(design)
                    continue
                yield design
                valid_count += check_result.valid
                if valid_count == count:
                    return
            # Without a valid parent, a selection after every mating reaches the valid region fastest.
            if are_all_parents_invalid and offspring_keys:
                break
        # A prediction alone must not end the search.
        if not valid_count:
            yield from discarded_designs[:count]

    def select_survivors(self, trials: Sequence[Trial], step: int) -> None:
        """Replace the population by the best of its members and the ended `trials`, with the random stream of `step`.

        A failed trial has no rank, and only trains the feasibility classifier.
        """
        measured_trials = [trial for trial in trials if trial.state == "measured"]
        invalid_trials = [trial for trial in trials if trial.state == "invalid"]
        check_results = self._problem.check([trial.design for trial in invalid_trials]) if invalid_trials else []
        rejected_numbers = {
            trial.number for trial, result in zip(invalid_trials, check_results, strict=True) if not result.valid
        }
        self._evaluated_trials |= {trial.number: trial for trial in trials if trial.number not in rejected_numbers}
        if measured_trials or invalid_trials:
            self._set_random_stream(step, _SELECTION_STREAM)
            self._algorithm.tell(infills=self._create_individuals(measured_trials, invalid_trials))

    def _create_individuals(self, measured_trials: list[Trial], invalid_trials: list[Trial]) -> Any:
        problem = self._problem
        points = [problem.to_search_point(trial.design) for trial in measured_trials + invalid_trials]
        measured_losses = np.clip(compute_losses(measured_trials, problem.objectives), -MAX_LOSS, MAX_LOSS)
        invalid_losses = np.full((len(invalid_trials), len(problem.objectives)), np.inf)
        violations = [min(compute_violation(problem.constraints, trial.metrics), MAX_LOSS) for trial in measured_trials]
        constraint_values = [violation / (1 + violation) for violation in violations]
        constraint_values += [2 - get_finite_margin(trial.margin) for trial in invalid_trials]
        return Population.new(
            X=np.clip(points, 0, 1),
            F=np.vstack([measured_losses, invalid_losses]),
            G=np.array(constraint_values)[:, None],
        )

    def _set_random_stream(self, step: int, stream: int) -> None:
        self._algorithm.random_state = np.random.default_rng([self._problem.seed, step, stream])

    def _snap_to_designs(self, _pymoo_problem: Any, offspring: Any, **_options: Any) -> Any:
        """Round each point to that of its design. pymoo calls this repair operator before it drops duplicates."""
        designs = [self._problem.design(point) for point in offspring.get("X").tolist()]
        points = [self._problem.to_search_point(design) for design in designs]
        return offspring.set("X", np.clip(points, 0, 1))
