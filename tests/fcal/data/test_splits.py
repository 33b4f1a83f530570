import numpy as np
import pytest

from fcal.data.splits import select_split

DISJOINT_SPLITS = ("training", "search", "verification", "test")


def test_select_split_assigns_each_event_to_one_split(gun_showers):
    events = np.unique(gun_showers.event)
    assert len(events) < len(gun_showers)
    split_events = [np.unique(select_split(gun_showers, name).event) for name in DISJOINT_SPLITS]
    np.testing.assert_array_equal(np.sort(np.concatenate(split_events)), events)


def test_select_split_has_the_documented_fractions(gun_showers):
    fractions = [len(select_split(gun_showers, name)) / len(gun_showers) for name in DISJOINT_SPLITS]
    assert fractions == pytest.approx([0.7, 0.075, 0.075, 0.15], abs=0.015)
