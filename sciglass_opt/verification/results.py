"""The records of a verification, in which a search's best designs and the reference design are measured again.

Those best designs are the finalists. A margin is the largest loss, against the reference, that a winner may have in one
objective. The journal stores these records, and `status --json` prints the fields of `Finalist`.
"""

from dataclasses import dataclass, field
from typing import Any, Literal

from sciglass_opt.core.stored_names import stored_as
from sciglass_opt.evaluation import Curve, Measurement, ParameterValue

FinalistOutcome = Literal["winner", "trade_off", "undecided", "no_gain", "rejected"]
VerificationOutcome = Literal[
    "winner", "trade_off", "undecided", "no_gain", "seed_ignored", "no_reference", "reference_failed", "no_finalist"
]


@stored_as(
    "Finalist", "trial", "label", "design", "metrics", "events", "gains", "better", "worse", "rejected", "undecided",
    "outcome",
)  # fmt: skip
@dataclass(frozen=True)
class Finalist:
    """A finalist or the reference design, with its results on the verification's events.

    Attributes:
        trial: The number of the trial in which the search measured the design.
        label: The design's name in messages: "reference", or such as "trial 7".
        design: The parameter values by name.
        metrics: The new measurements. Empty if the design failed `Evaluator.deep_check`, or its measurement failed.
        events: The number of simulated events behind `metrics`.
        gains: For each objective, the design's value minus the reference's. For one on a log scale, their ratio.
        better: The objectives in which the design is significantly better than the reference.
        worse: The objectives in which it is significantly worse.
        rejected: The check or constraint that it fails, or why its measurement failed. Empty if there is none.
        undecided: The objectives and constraints that are shown to be neither within nor beyond their margin or bound.
        outcome: "winner" for each finalist that passes all tests. None if it was not compared with a reference.
    """

    trial: int
    label: str
    design: dict[str, ParameterValue]
    metrics: dict[str, Measurement] = field(default_factory=dict)
    events: int = 0
    gains: dict[str, Measurement] = field(default_factory=dict)
    better: list[str] = field(default_factory=list)
    worse: list[str] = field(default_factory=list)
    rejected: str = ""
    undecided: list[str] = field(default_factory=list)
    outcome: FinalistOutcome | None = None


@stored_as(
    "Verification", "settings", "threshold_sigmas", "reference", "finalists", "winner_trial",
    "conclusion", "curves", "outcome", "margins", "fresh_events", best_trial="leader_trial",
)  # fmt: skip
@dataclass(frozen=True)
class Verification:
    """The result of one verification.

    Attributes:
        settings: The `[verification]` table, with its seed resolved.
        threshold_sigmas: The number of standard errors at which a gain is significant, if the errors are known exactly.
            Estimated errors require more.
        reference: The reference design, or None if the campaign has none or it was not measured.
        finalists: The finalists, in the order in which the search ranked them.
        winner_trial: The trial number of the winner, or None.
        best_trial: The trial number of `best_finalist`, or None.
        conclusion: The result as a few sentences.
        curves: The evaluator's studies of the reference and of `best_finalist`, by trial number.
        outcome: The result as one word. None in a journal of format 4 or earlier, whose tests had no margins.
        margins: Each objective's margin, in its units. Empty if there is only one objective.
        fresh_events: Whether the seeds changed any result.
    """

    settings: dict[str, Any]
    threshold_sigmas: float
    reference: Finalist | None
    finalists: list[Finalist]
    winner_trial: int | None
    best_trial: int | None
    conclusion: str
    curves: dict[int, list[Curve]] = field(default_factory=dict)
    outcome: VerificationOutcome | None = None
    margins: dict[str, float] = field(default_factory=dict)
    fresh_events: bool = True

    @property
    def designs(self) -> list[Finalist]:
        """The reference, if there is one, followed by the finalists."""
        return [design for design in (self.reference, *self.finalists) if design is not None]

    @property
    def winner(self) -> Finalist | None:
        """The best of the finalists that pass all tests, or None if none does."""
        return self.best_finalist if self.winner_trial is not None else None

    @property
    def best_finalist(self) -> Finalist | None:
        """The winner, or otherwise the finalist that came nearest. None if no finalist has a usable result."""
        return next((finalist for finalist in self.finalists if finalist.trial == self.best_trial), None)


def is_seed_independent(measurement: Measurement) -> bool:
    """Return whether `measurement` combines several seeds that all gave the same result."""
    return measurement.sample is not None and measurement.sample.is_constant
