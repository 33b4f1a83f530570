"""Turn the chunks of a sample into the argument that the user's function or command receives.

A chunk is either the hits of its events, or the content of the file that a reconstruction stage wrote for them. The
result is a `UserSample`, whose items the bootstrap draws: single events where each is known, and else whole chunks.
"""

import io
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import awkward as ak
import uproot
from numpy.typing import NDArray

from sciglass_opt.compact.events import concatenate_chunks
from sciglass_opt.compact.stages.files import EVENT_TREE_NAMES
from sciglass_opt.core.errors import UserError, prefix_errors
from sciglass_opt.core.scratch import open_scratch_directory
from sciglass_opt.core.settings import check_names
from sciglass_opt.simulation.geometry import Readout
from sciglass_opt.simulation.io.trees import list_tree_names, read_tree

_DERIVED_FIELDS_VERSION = 2
"""Part of the cache key. Increment it when the fields that `concatenate_chunks` derives from a chunk change."""


@dataclass(frozen=True)
class ChunkList:
    """A sample that cannot be divided into events. `chunks` has an array, or the content of a file, for each chunk."""

    chunks: Sequence[Any]

    def __len__(self) -> int:
        return len(self.chunks)

    def __getitem__(self, indices: NDArray[Any]) -> Self:
        return replace(self, chunks=[self.chunks[index] for index in indices])


type UserSample = ak.Array | ChunkList


@dataclass(frozen=True)
class HitReader:
    """Passes the simulated events, with the hit collections `readouts` and the optional `hit_fields` of each hit."""

    readouts: Sequence[Readout]
    hit_fields: frozenset[str] = frozenset()

    def get_cache_key_fields(self) -> dict[str, Any]:
        """Return what determines the argument besides the chunks, as JSON data."""
        return {"events": _DERIVED_FIELDS_VERSION}

    def read_sample(self, chunks: Sequence[Any], event_count: int) -> UserSample:  # noqa: ARG002
        """Return the `event_count` events of `chunks` as one array."""
        return concatenate_chunks(chunks, self.readouts)

    def create_argument(self, sample: UserSample, resources: ExitStack) -> Any:  # noqa: ARG002
        """Return a shallow copy of `sample`, since a function may add fields to the array. It needs no `resources`."""
        return ak.Array(sample)


@dataclass(frozen=True)
class StageReader:
    """Passes the output of a reconstruction stage.

    Attributes:
        stage_name: The name of the stage.
        suffix: The end of the names of its files.
        passes_paths: Whether the argument is a list of paths, and not an array with the entries of a tree.
        tree_name: The tree to read. Default: the tree of events, or else the only one.
        branches: The patterns of the columns to read. Default: all.
        scratch_directory: Where files are written. Default: the system's temporary directory.
    """

    stage_name: str
    suffix: str
    passes_paths: bool
    tree_name: str | None = None
    branches: Sequence[str] = ()
    scratch_directory: Path | None = None

    def get_cache_key_fields(self) -> dict[str, Any]:
        """Return what determines the argument besides the chunks, as JSON data."""
        return {"paths": self.passes_paths, "tree": self.tree_name, "branches": list(self.branches)}

    def read_sample(self, chunks: Sequence[Any], event_count: int) -> UserSample:
        """Return one array if the trees in the files `chunks` have `event_count` entries, and else a `ChunkList`.

        Raises:
            UserError: The tree or a branch does not exist, or is unreadable.
        """
        if self.passes_paths:
            return ChunkList(chunks)
        with prefix_errors(f"the output of the stage {self.stage_name}"):
            arrays = [self._read_entries(content) for content in chunks]
        return ak.concatenate(arrays) if sum(map(len, arrays)) == event_count else ChunkList(arrays)

    def create_argument(self, sample: UserSample, resources: ExitStack) -> Any:
        """Return the entries of `sample`, or the paths of its files, which exist until `resources` is closed."""
        if isinstance(sample, ak.Array):
            return ak.Array(sample)
        if not self.passes_paths:
            return ak.concatenate(sample.chunks)
        scratch = resources.enter_context(open_scratch_directory(self.scratch_directory))
        # A chunk that the bootstrap has drawn twice needs two names, because uproot reads equal paths once.
        paths = [scratch.path / f"chunk_{index:05}{self.suffix}" for index in range(len(sample))]
        for path, content in zip(paths, sample.chunks, strict=True):
            path.write_bytes(content)
        return list(map(str, paths))

    def _read_entries(self, content: bytes) -> ak.Array:
        with uproot.open(io.BytesIO(content), array_cache=None) as file:
            return read_tree(file[self._select_tree(list_tree_names(file))], self.branches)

    def _select_tree(self, tree_names: Sequence[str]) -> str:
        if not tree_names:
            raise UserError("it has no TTree or RNTuple; set paths = true to open the files yourself")
        if self.tree_name:
            check_names("tree", [self.tree_name], tree_names)
            return self.tree_name
        candidates = [name for name in tree_names if name in EVENT_TREE_NAMES] or tree_names
        if len(candidates) > 1:
            raise UserError(f"it has the trees {', '.join(tree_names)}; select one with the metric's key `tree`")
        return candidates[0]


def add_weights(samples: Mapping[str, UserSample], weights_by_sample: Mapping[str, Any]) -> dict[str, UserSample]:
    """Return `samples`, with a field `weight` in each array of events: from `weights_by_sample`, or else 1.

    Raises:
        UserError: The events of a sample with weights already have that field.
    """
    weighted_samples = dict(samples)
    for name, sample in samples.items():
        if isinstance(sample, ChunkList):
            continue
        if "weight" not in sample.fields:
            weighted_samples[name] = ak.with_field(sample, weights_by_sample.get(name, 1.0), "weight")
        elif name in weights_by_sample:
            raise UserError(f"the stage's branch `weight` hides the event weights of {name}; omit it with `branches`")
    return weighted_samples
