import pytest

import pfa
from sciglass_opt import UserError


def test_resolution_rejects_an_edm4hep_file(edm4hep_directory):
    file = pfa.open_events(edm4hep_directory / "location1.root", edm4hep_directory / "detector.toml")
    with pytest.raises(UserError, match=r"contains no dijets with their truth.*--ecm"):
        pfa.resolution(file)


def test_separation_rejects_a_file_of_dijets(dijets_path):
    with pytest.raises(UserError, match=r"contains no pairs with their truth.*--pair"):
        pfa.separation(dijets_path)
