import pytest

import fcal
from fcal.models.classifiers.networks import create_classifier_network


@pytest.mark.parametrize(("kind", "published_count"), [("cnn", 23_650), ("variables", 9 * 11 + 12)])
def test_baseline_has_its_published_parameter_count(kind, published_count):
    network = create_classifier_network(fcal.ClassifierSettings(kind=kind))
    assert sum(parameter.numel() for parameter in network.parameters()) == published_count
