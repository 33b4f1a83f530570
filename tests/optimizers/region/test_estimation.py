import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.linalg import subspace_angles

from sciglass_opt.core.errors import UserError
from sciglass_opt.evaluation import Real
from sciglass_opt.optimizers import LogDensity, estimate_region
from sciglass_opt.sciglass import SciGlass

CUBE_WIDTH = 0.004


def compute_small_cube_log_p(columns):
    is_inside = (np.abs(np.array(list(columns.values())) - 0.6) < CUBE_WIDTH / 2).all(axis=0)
    return np.where(is_inside, 0.0, -np.inf)


SMALL_CUBE_DENSITY = LogDensity([Real(name, 0, 1) for name in "xyz"], {}, compute_small_cube_log_p)


@pytest.fixture(scope="module")
def slab_region(slab_density):
    return estimate_region(slab_density, seed=1, max_steps=3200, box_sigmas=3.0)


def test_estimate_region_finds_constrained_directions(slab_region):
    expected_directions = np.array([[0.707, 0.707, 0, 0], [0, 0, 1, 0]])
    assert np.array(slab_region.directions[:2]) == pytest.approx(expected_directions, abs=0.1)
    assert slab_region.sigmas[:2] == pytest.approx([0, 0.1], abs=0.015)


def test_estimate_region_measures_valid_fractions_of_bounds_and_box(slab_region):
    bounds_fraction = slab_region.valid_share_before
    assert bounds_fraction.value == pytest.approx(1 / 11, abs=4 * bounds_fraction.error)
    assert slab_region.valid_share.value > 0.9


@given(point=st.lists(st.floats(0, 1), min_size=4, max_size=4))
def test_box_point_gives_design_within_bounds_that_round_trips(create_problem, slab_density, slab_region, point):
    problem = create_problem(slab_density.parameters, [], region=slab_region)
    design = problem.design(point)
    assert all(parameter.allows_value(design[parameter.name]) for parameter in problem.parameters)
    assert problem.design(problem.to_search_point(design)) == design


@pytest.mark.parametrize("slope", [0, 1000], ids=["flat", "steep-with-swaps-between-components"])
def test_estimate_region_reports_no_convergence_for_disconnected_components(slope):
    def compute_log_p(columns):
        x0, *other_columns = columns.values()
        others = np.array(other_columns)
        is_inside = (others < 0.2).all(axis=0) | (others > 0.8).all(axis=0)
        return np.where(is_inside, slope * x0, -np.inf)

    density = LogDensity([Real(f"x{index}", 0, 1) for index in range(5)], {}, compute_log_p)
    region = estimate_region(density, seed=1, max_steps=1600, box_sigmas=3.0)
    assert not region.chain.converged
    assert "did not converge, so increase optimizer.mcmc_steps" in region.summary()


def test_estimate_region_rejects_density_that_uniform_sampling_misses():
    with pytest.raises(UserError, match="none of 524,288 random designs is valid"):
        estimate_region(SMALL_CUBE_DENSITY, seed=1, max_steps=1600, box_sigmas=3.0)


def test_estimate_region_starts_from_fallback_design():
    region = estimate_region(SMALL_CUBE_DENSITY, 1, 1600, 3.0, fallback=dict.fromkeys("xyz", 0.6))
    assert region.sigmas == pytest.approx([CUBE_WIDTH / 12**0.5] * 3, rel=0.25)


@pytest.mark.slow
def test_estimate_region_of_barrel_agrees_between_two_seeds():
    barrel = SciGlass()
    density = LogDensity(barrel.parameters(), {}, barrel.log_p)
    first, second = (estimate_region(density, seed, max_steps=14400, box_sigmas=3.0) for seed in (3, 4))
    angles_deg = np.degrees(subspace_angles(np.transpose(first.directions[:2]), np.transpose(second.directions[:2])))
    # docs/paper.md quotes these values.
    print(first.summary(), second.summary(), angles_deg, sep="\n")
    assert first.chain.converged
    assert second.chain.converged
    assert first.chain.log_p.value == pytest.approx(second.chain.log_p.value, abs=0.3)
    assert angles_deg.max() < 15
