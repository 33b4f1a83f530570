"""Cross-validation of the optimiser's model, once for each campaign, for the report.

A fold fits the model without some of the measured trials and predicts those. The search loop runs one fold whenever it
has nothing else to do, so that it is never blocked for longer than one fit.
"""

import time
from collections.abc import Callable

from sciglass_opt.optimizers import Optimizer, Predictions
from sciglass_opt.storage.journal_writer import Journal
from sciglass_opt.storage.records import CrossValidationRecord


class CrossValidator:
    """Runs the folds that an optimiser provides, and appends their predictions to the journal after the last."""

    def __init__(self, optimizer: Optimizer, journal: Journal) -> None:
        self._optimizer = optimizer
        self._journal = journal
        self._remaining_folds: list[Callable[[], dict[int, Predictions]]] = []
        self._predictions: dict[int, Predictions] = {}
        self._duration_s = 0.0

    def run_next_fold(self) -> bool:
        """Run one fold and return True. Return False if all have run, or if the optimiser has no folds yet."""
        if not self._remaining_folds and self._journal.history.cross_validation_record is None:
            self._remaining_folds = self._optimizer.create_cross_validation_folds()
        if not self._remaining_folds:
            return False
        predict_fold = self._remaining_folds.pop(0)
        start_time = time.perf_counter()
        self._predictions |= predict_fold()
        self._duration_s += time.perf_counter() - start_time
        if not self._remaining_folds:
            self._journal.append(
                CrossValidationRecord(time=time.time(), duration_s=self._duration_s, predictions=self._predictions)
            )
        return True
