import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from sciglass_opt.simulation.io.cell_ids import decode_cell_ids


@given(
    system=st.integers(0, 31), layer=st.integers(-64, 63), x=st.integers(-(2**15), 2**15 - 1), y=st.integers(0, 65535)
)
def test_decode_cell_ids_restores_signed_and_unsigned_fields(system, layer, x, y):
    cell_id = system | (layer % 128) << 5 | (x % 2**16) << 32 | y << 48
    fields = decode_cell_ids(np.array([cell_id], np.uint64), "system:5,layer:-7,x:32:-16,y:16")
    assert {name: values[0] for name, values in fields.items()} == {"system": system, "layer": layer, "x": x, "y": y}
