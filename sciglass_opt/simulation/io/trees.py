"""Read a tree of events from a ROOT file in the same way, whether it is a TTree or an RNTuple.

A column is a branch of a TTree or a field of an RNTuple that has no parts. Its name is a dotted path, such as
`MCParticles.momentum.x`, which is the same in both formats for a file that podio wrote.
"""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from typing import Any

import awkward as ak
import uproot

from sciglass_opt.core.errors import UserError
from sciglass_opt.core.settings import format_unknown_name

_TREE_CLASS_NAMES = ("TTree", "TNtuple", "TNtupleD", "ROOT::RNTuple")
_ARRAY_SIZE_PATTERN = re.compile(r"\[\d*\]")
"""The size that ROOT appends to the branch name of an array member, as in `covMatrix[6]`."""


def list_tree_names(file: Any) -> list[str]:
    """Return the paths of the TTrees and RNTuples in the open uproot `file`."""
    return [name for name, class_name in file.classnames(cycle=False).items() if class_name in _TREE_CLASS_NAMES]


def get_columns(tree: Any) -> dict[str, Any]:
    """Return the columns of an uproot `tree` by name. The method `array` of each reads its values."""
    if isinstance(tree, uproot.TTree):
        return {branch.name: branch for branch in tree.itervalues() if not branch.branches}
    return {field.path: field for field in tree.itervalues() if not field.keys()}


def read_tree(tree: Any, patterns: Sequence[str] = ()) -> ak.Array:
    """Return a record for each entry of an uproot `tree`, with a nested field for each part of a column's name.

    Args:
        tree: A TTree or an RNTuple.
        patterns: The names of columns or of whole collections, with `*` as a wildcard. Default: all columns that
            uproot can read.

    Raises:
        UserError: One of `patterns` matches no column, or uproot can read no column.
    """
    columns = get_columns(tree)
    if patterns:
        columns = {name: columns[name] for pattern in patterns for name in _match_columns(pattern, list(columns))}
    if not isinstance(tree, uproot.TTree):
        return tree.arrays(filter_field=lambda field: field.path in columns)

    arrays = {}
    for name, branch in columns.items():
        try:
            arrays[_ARRAY_SIZE_PATTERN.sub("", name)] = branch.array()
        except Exception as error:  # noqa: BLE001 - uproot has no common exception type for an unsupported class
            if patterns:
                raise UserError(f"uproot cannot read the branch {name} ({type(error).__name__})") from None
    if not arrays:
        raise UserError(f"uproot can read no branch of the tree {tree.name}")
    return ak.Array(_nest_columns(arrays))


def _match_columns(pattern: str, column_names: Sequence[str]) -> list[str]:
    matches = [name for name in column_names if fnmatchcase(name, pattern) or fnmatchcase(name, f"{pattern}.*")]
    if not matches:
        collection_names = {name.partition(".")[0] for name in column_names}
        raise UserError(format_unknown_name("branch", pattern, column_names if "." in pattern else collection_names))
    return matches


def _nest_columns(arrays: Mapping[str, ak.Array]) -> dict[str, ak.Array]:
    """Return `arrays`, with those whose names have a common prefix before a dot joined into records."""
    fields = {}
    members_by_prefix: defaultdict[str, dict[str, ak.Array]] = defaultdict(dict)
    for name, array in arrays.items():
        prefix, _, member_name = name.partition(".")
        if member_name:
            members_by_prefix[prefix][member_name] = array
        else:
            fields[prefix] = array
    return fields | {prefix: _zip_members(_nest_columns(members)) for prefix, members in members_by_prefix.items()}


def _zip_members(members: Mapping[str, ak.Array]) -> ak.Array:
    """Return a list of records for each entry if all `members` are lists of equal lengths, and else one record."""
    if all(member.ndim > 1 for member in members.values()):
        with suppress(ValueError):
            return ak.zip(members, depth_limit=2)
    return ak.zip(members, depth_limit=1)
