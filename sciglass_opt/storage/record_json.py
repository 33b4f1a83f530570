"""Conversion between records and the JSON lines of a journal, the file that holds a campaign's results."""

import functools
import json
import operator
from collections.abc import Sequence
from contextlib import suppress

from pydantic import ConfigDict, TypeAdapter, ValidationError

from .records import Record

_RECORD_ADAPTER: TypeAdapter[Record] = TypeAdapter(Record, config=ConfigDict(ser_json_inf_nan="strings"))


def encode_record(record: Record) -> bytes:
    """Return `record` as one line of strict JSON, in which a non-finite number is a string such as `"-Infinity"`."""
    line = _RECORD_ADAPTER.dump_json(
        record, by_alias=True, fallback=lambda numpy_value: numpy_value.tolist(), warnings=False
    )
    return line + b"\n"


def decode_record(line: bytes) -> Record:
    """Return the record that `line` holds in any journal format, or raise pydantic's `ValidationError`."""
    try:
        return _RECORD_ADAPTER.validate_json(line)
    except ValidationError as error:
        # The first element of a location is the record's `kind`, which is not a key in the JSON object.
        null_paths = [
            detail["loc"][1:] for detail in error.errors() if detail["type"] == "float_type" and detail["input"] is None
        ]
        if not null_paths:
            raise
    return _RECORD_ADAPTER.validate_json(_restore_non_finite_numbers(line, null_paths))


def _restore_non_finite_numbers(line: bytes, null_paths: Sequence[Sequence[str | int]]) -> str:
    """Replace the nulls at `null_paths`, which journal formats 1 to 4 wrote for every non-finite number.

    The margin of a design's check is minus infinity for an invalid design and plus infinity for a valid one. Any other
    number becomes NaN.
    """
    json_object = json.loads(line)
    for *parent_keys, key in null_paths:
        with suppress(KeyError):
            parent = functools.reduce(operator.getitem, parent_keys, json_object)
            if key == "margin":
                parent[key] = "-Infinity" if parent.get("state") == "invalid" else "Infinity"
            else:
                parent[key] = "NaN"
    return json.dumps(json_object)
