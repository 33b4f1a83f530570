"""Protection against scoring a model on the showers that it was trained on.

A model's metadata holds a digest of its training file and hashes of some training showers. The hashes identify that
sample in any file, whatever the file's order, layout or length. In such a file only the test split is scored: the 15%
of events, selected by their identifiers, that training never uses.
"""

from functools import partial

import numpy as np
from numpy.typing import NDArray

from fcal.data.patches import resize_patches
from fcal.data.showers import Showers
from fcal.data.splits import FIBONACCI_MULTIPLIER, select_split
from fcal.io.shower_file import ShowerFile, ShowerSelector
from fcal.models.metadata import ModelMetadata
from sciglass_opt.core.console import log_message
from sciglass_opt.core.errors import UserError

_STORED_HASH_COUNT = 2048
"""A file with a fraction f of the training showers contains none of these with the probability exp(−2048 f)."""
_MIN_HIT_COUNT = 3
"""Independent showers with fewer hits can have equal energies by chance."""


def sample_training_hashes(file: ShowerFile) -> tuple[int, ...]:
    """Return the 2,048 smallest shower hashes that occur in the training split of `file` and not in its test split."""
    training_hashes, test_hashes = [], []
    for batch in file.read_batches():
        training_hashes.append(_hash_showers(select_split(batch, "training")))
        test_hashes.append(_hash_showers(select_split(batch, "test")))
    sorted_hashes = np.setdiff1d(np.concatenate(training_hashes), np.concatenate(test_hashes))
    return tuple(sorted_hashes[:_STORED_HASH_COUNT].tolist())


def create_unseen_selector(file: ShowerFile, metadata: ModelMetadata) -> ShowerSelector:
    """Return a function that selects, from a batch of `file`, showers that the model of `metadata` was not trained on.

    Raises:
        UserError: `file` has training showers under other event identifiers, so that no split excludes them.
    """
    has_training_showers = bool(metadata.training_hashes) and _contains_training_showers(file, metadata.training_hashes)
    if has_training_showers or file.compute_sample_digest() == metadata.sample_digest:
        log_message("The model was trained on this sample, so only the test split is scored")
        return partial(select_split, split_name="test")
    return lambda showers: showers


def _contains_training_showers(file: ShowerFile, training_hashes: tuple[int, ...]) -> bool:
    """Return whether a shower of `file` has one of `training_hashes`. Raise `UserError` if it is in the test split."""
    hash_array = np.array(training_hashes, np.uint64)
    has_match = False
    for batch in file.read_batches():
        has_match |= bool(np.isin(_hash_showers(batch), hash_array).any())
        if np.isin(_hash_showers(select_split(batch, "test")), hash_array).any():
            raise UserError(
                f"{file.path} holds showers that the model was trained on, but with other event identifiers, so its "
                "test split is unknown; score on the original sample, or on an independent one"
            )
    return has_match


def _hash_showers(showers: Showers) -> NDArray[np.uint64]:
    """Return a hash of the central 3 × 3 cells of each shower that has at least `_MIN_HIT_COUNT` hits there."""
    cells_gev = resize_patches(showers.patches, 3).reshape(-1, 9)
    cells_gev = cells_gev[np.count_nonzero(cells_gev, axis=1) >= _MIN_HIT_COUNT]
    hashes = np.zeros(len(cells_gev), np.uint64)
    for cell_bits in cells_gev.view(np.uint32).T:
        hashes = (hashes ^ (hashes >> np.uint64(32)) ^ cell_bits) * FIBONACCI_MULTIPLIER
    return hashes
