from pathlib import Path

import h5py
import numpy as np
import pytest

import fcal
from fcal.io.hdf5_table import write_sample
from sciglass_opt import UserError


def get_tutorial_datasets(showers):
    return {
        "patches": showers.patches,
        "label": showers.label,
        "showerE": showers.energy_gev,
        "thrownE": showers.thrown_gev,
    }


def write_datasets(datasets):
    with h5py.File("gun.h5", "w") as file:
        file.update(datasets)
    return "gun.h5"


def replace_row_3(values, value):
    values = values.astype(float)
    values[3] = value
    return values


def test_write_sample_round_trips_all_columns(gun_showers):
    batches = [gun_showers.select_rows(rows) for rows in (slice(100), slice(0), slice(100, None))]
    write_sample(Path("copy.h5"), {}, batches)
    np.testing.assert_equal(fcal.open_showers("copy.h5").read().get_columns(), gun_showers.get_columns())


def test_write_sample_has_the_tutorials_layout(gun_showers, write_showers):
    with h5py.File(write_showers(gun_showers)) as file:
        dtypes = {name: file[name].dtype.name for name in get_tutorial_datasets(gun_showers)}
        assert dtypes == {"patches": "float32", "label": "int8", "showerE": "float32", "thrownE": "float32"}
        assert set(file["label"][:]) == {-1, 0, 1}
        assert file["patches"].shape == (len(gun_showers), 11, 11)


def test_tutorial_layout_gives_the_same_showers_and_events(gun_showers):
    expected = gun_showers.select_neutral()
    showers = fcal.open_showers(write_datasets(get_tutorial_datasets(expected))).read()
    np.testing.assert_equal(get_tutorial_datasets(showers), get_tutorial_datasets(expected))
    np.testing.assert_array_equal(np.diff(showers.event) == 0, np.diff(expected.event) == 0)


@pytest.mark.parametrize(
    ("name", "corrupt_values", "message"),
    [
        ("patches", lambda patches: replace_row_3(patches, np.nan), "shower 3 has a cell that is NaN"),
        ("patches", lambda patches: replace_row_3(patches, -0.1), "shower 3 has a negative energy"),
        ("patches", lambda patches: replace_row_3(patches, 0), "shower 3 has no energy"),
        ("patches", lambda patches: 1000 * patches, "energies must be in GeV"),
        ("patches", lambda patches: patches.reshape(-1, 121), r"shape \(showers, N, N\), not \(\d+, 121\)"),
        ("patches", lambda patches: patches[:, 1:, 1:], "odd number from 3 to 31, not 10"),
        ("label", lambda labels: replace_row_3(labels, 2), "shower 3 has label = 2"),
        ("showerE", lambda energies: energies[1:], "showerE must have the shape"),
        ("showerE", lambda energies: replace_row_3(energies, -1), "shower 3 has energy_gev = -1"),
        ("thrownE", lambda energies: replace_row_3(energies, np.nan), "shower 3 has NaN or infinity in its thrown_gev"),
        ("thrownE", lambda energies: np.full(len(energies), b"text"), "cannot read showers from .*gun.h5"),
    ],
)
def test_read_names_an_invalid_dataset(gun_showers, name, corrupt_values, message):
    datasets = get_tutorial_datasets(gun_showers.select_labeled())
    datasets[name] = corrupt_values(datasets[name])
    with pytest.raises(UserError, match=message):
        fcal.open_showers(write_datasets(datasets)).read()


@pytest.mark.parametrize(
    ("name", "message"),
    [("patches", "neither `patches` nor groups.*it has label, showerE, thrownE"), ("label", "requires labels")],
)
def test_score_classifier_names_a_missing_dataset(gun_showers, name, message):
    datasets = get_tutorial_datasets(gun_showers.select_labeled())
    del datasets[name]
    with pytest.raises(UserError, match=message):
        fcal.score_classifier(write_datasets(datasets))


def test_read_rejects_too_many_showers():
    with h5py.File("huge.h5", "w") as file:
        file.create_dataset("patches", (10**10, 11, 11), "f4", chunks=(1, 11, 11))
    with pytest.raises(UserError, match="10,000,000,000 entries, but the limit is 50,000,000"):
        fcal.open_showers("huge.h5").read()


def test_read_rejects_a_later_format(gun_showers, write_showers):
    path = write_showers(gun_showers)
    with h5py.File(path, "a") as file:
        file.attrs["format"] = "sciglass-opt fcal sample 2"
    with pytest.raises(UserError, match="'sciglass-opt fcal sample 2' requires a later version"):
        fcal.open_showers(path).read()
