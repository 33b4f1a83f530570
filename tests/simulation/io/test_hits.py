from pathlib import Path

import awkward as ak
import numpy as np
import pytest

from sciglass_opt.core.errors import UserError
from sciglass_opt.simulation.io.hits import read_hits

SAMPLES_DIRECTORY = Path(__file__).parents[4] / "shared" / "samples"
requires_samples = pytest.mark.skipif(
    not SAMPLES_DIRECTORY.is_dir(), reason="needs other projects' EDM4hep files, which are not in the repository"
)


@requires_samples
def test_read_hits_reads_reconstructed_edm4hep_hits():
    hits = read_hits(SAMPLES_DIRECTORY / "cld_mumuH_rec.edm4hep.root", "ECALBarrel")
    assert len(hits[0]) == 2825


@requires_samples
def test_read_hits_reads_simulated_edm4hep_hits():
    hits = read_hits(SAMPLES_DIRECTORY / "sim_hits.edm4hep.root", "ECalBarrelCollection")
    assert len(hits) == 10
    assert hits.fields == ["cell_id", "energy_gev", "x_mm", "y_mm", "z_mm"]
    assert ak.min(np.hypot(hits.x_mm, hits.y_mm)) == pytest.approx(1252, abs=1)


@requires_samples
def test_read_hits_lists_the_collections_if_the_requested_one_is_missing():
    with pytest.raises(UserError, match=r"no hits named 'Ecal'; it has ECalBarrelCollection, "):
        read_hits(SAMPLES_DIRECTORY / "sim_hits.edm4hep.root", "Ecal")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, r"cannot read events from .*a: b\.root: No such file"),
        (b"", r"a: b\.root is truncated: it has only 0 bytes"),
        (b"root", r"a: b\.root is truncated: it has only 4 bytes"),
        (b"not a ROOT file" * 100, r"cannot read events from .*a: b\.root: it is not a ROOT file"),
    ],
    ids=["missing", "empty", "signature only", "other format"],
)
def test_read_hits_names_an_unreadable_file(tmp_path, content, message):
    path = tmp_path / "a: b.root"
    if content is not None:
        path.write_bytes(content)
    with pytest.raises(UserError, match=message):
        read_hits(path, "Hits")
