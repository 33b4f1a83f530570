"""Decode DD4hep cell IDs, the 64-bit integers whose bit fields identify the detector cell of a hit."""

import numpy as np
from numpy.typing import NDArray


def decode_cell_ids(cell_ids: NDArray[np.uint64], layout: str) -> dict[str, NDArray[np.int64]]:
    """Return the value of each bit field of `cell_ids`, by field name.

    Args:
        cell_ids: The IDs to decode.
        layout: The `<id>` text of a DD4hep readout: comma-separated fields, from the lowest bit, each of the form
            `name:width` or `name:offset:width`. A negative width denotes a signed field.
    """
    fields = {}
    offset = 0
    for field_definition in layout.split(","):
        name, *explicit_offset, width_text = field_definition.split(":")
        if explicit_offset:
            offset = int(explicit_offset[0])
        width = abs(int(width_text))
        is_signed = int(width_text) < 0
        # With the field in the highest bits, a right shift of a signed integer extends the field's sign.
        left_aligned = cell_ids << np.uint64(64 - offset - width)
        typed_bits = left_aligned.view(np.int64) if is_signed else left_aligned
        fields[name.strip()] = (typed_bits >> (64 - width)).astype(np.int64)
        offset += width
    return fields
