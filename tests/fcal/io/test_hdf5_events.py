import h5py
import numpy as np
import pytest

import fcal
from sciglass_opt import UserError


def write_event_groups(omega_events):
    with h5py.File("omega.h5", "w") as file:
        empty_event = {"shower_patches": [], "shower_p4": [], "piPlus_p4": np.ones(4), "piMinus_p4": np.ones(4)}
        file.create_group("event_9999").update(empty_event)
        for index, (showers, shower_p4) in enumerate(omega_events):
            pion_p4 = showers.pions_gev[0] / 2
            group = file.create_group(f"event_{index:06}")
            group.update(shower_patches=showers.patches, shower_p4=shower_p4, piPlus_p4=pion_p4, piMinus_p4=pion_p4)
    return "omega.h5"


def test_event_groups_give_the_analysis_of_the_original_sample(omega_events, assert_matches_omega_file):
    assert_matches_omega_file(write_event_groups(omega_events))


def test_read_names_the_event_that_lacks_a_dataset(omega_events):
    path = write_event_groups(omega_events[:5])
    with h5py.File(path, "a") as file:
        del file["event_000003/piMinus_p4"]
    with pytest.raises(UserError, match="event_000003 has no piMinus_p4"):
        fcal.open_showers(path).read()
