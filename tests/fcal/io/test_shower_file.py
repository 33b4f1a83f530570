import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest
import uproot

import fcal
from sciglass_opt import UserError


@pytest.mark.parametrize(
    ("path", "message"),
    [("notes.txt", "notes.txt is neither an HDF5 nor a ROOT file"), ("absent.h5", "absent.h5: No such file")],
)
def test_open_showers_rejects_a_file_that_is_no_sample(path, message):
    Path("notes.txt").write_text("patches")
    with pytest.raises(UserError, match=message):
        fcal.open_showers(path)


@pytest.mark.parametrize("options", [{}, {"mode": "a"}, {"locking": False}, {"locking": True}], ids=str)
def test_read_accepts_a_file_that_the_caller_has_open(gun_showers, gun_file, options):
    with h5py.File(shutil.copy(gun_file, "gun.h5"), **options) as file:
        patches = file["patches"]
        np.testing.assert_equal(fcal.open_showers("gun.h5").read().patches, gun_showers.patches)
        np.testing.assert_equal(patches[0], gun_showers.patches[0])


def test_caller_can_open_a_file_while_its_batches_are_read(gun_file):
    batches = fcal.open_showers(gun_file).read_batches()
    first_batch = next(batches)
    with h5py.File(gun_file) as file:
        assert len(file["patches"]) == len(first_batch)
    batches.close()


def test_read_reports_a_file_truncated_at_any_offset(gun_file):
    with uproot.recreate("gun.root") as file:
        file.mktree("FCALShowers", {"showerE": "float32"}).extend({"showerE": np.ones(100, np.float32)})
    with h5py.File("latest.h5", "w", libver="latest") as file:
        file["patches"] = np.ones((100, 11, 11))
    for path in (gun_file, Path("gun.root"), Path("latest.h5")):
        content = path.read_bytes()
        for byte_count in (*range(130), *range(130, len(content), len(content) // 20), len(content) - 1):
            Path("partial").write_bytes(content[:byte_count])
            with pytest.raises(UserError, match="partial is truncated"):
                fcal.open_showers("partial").read()
