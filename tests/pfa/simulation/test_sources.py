import pytest

import pfa
from sciglass_opt import UserError


@pytest.mark.parametrize(
    ("source", "detector", "message"),
    [
        (pfa.Dijets(10), {}, r"ecm_gev must be from 10.1 to 3000 \(got 10\)"),
        (pfa.Dijets(91.2), {"kind": "prototype"}, "jets require evaluator.detector.kind = 'ild'"),
        (pfa.Singles(5, (1, 1)), {}, "unsupported PDG code 5"),
        (pfa.Pairs((30, 30), (10, 10), (-1, -1)), {}, r"distance_mm must be from 0 to 800 \(got -1\)"),
    ],
)
def test_simulate_rejects_an_invalid_source(source, detector, message):
    with pytest.raises(UserError, match=message):
        pfa.simulate(source, 1, 1, "events.root", pfa.ParticleFlow(detector=detector))
