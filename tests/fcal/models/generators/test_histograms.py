import pytest
import torch

from fcal.models.generators.histograms import QuantileTransform, sample_categories


def test_apply_inverse_undoes_the_quantile_transform():
    values = torch.randn(5000, generator=torch.Generator().manual_seed(0)).exp()
    transform = QuantileTransform()
    transform.fit_knots(values)
    torch.testing.assert_close(transform.apply_inverse(transform(values)), values, rtol=0, atol=1e-3)


def test_sample_categories_follows_the_probabilities():
    logits = torch.tensor([[0, 0.25, 0, 0.75, 0]]).log().expand(20_000, 5)
    categories = sample_categories(logits, torch.Generator().manual_seed(0))
    assert categories.unique().tolist() == [1, 3]
    assert (categories == 1).float().mean() == pytest.approx(0.25, abs=0.01)
