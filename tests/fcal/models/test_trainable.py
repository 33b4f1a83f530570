import pytest

import fcal
from fcal.models.classifiers.networks import create_classifier_network
from fcal.models.generators.generator import create_generator_network


@pytest.mark.parametrize(
    ("create_network", "settings", "expected_names"),
    [
        (
            create_classifier_network,
            fcal.ClassifierSettings(kind="cnn"),
            {"layers", "scaffold.best", "scaffold.least_loss"},
        ),
        (
            create_generator_network,
            fcal.GeneratorSettings(kind="gan"),
            {"layers", "response", "response_scale", "threshold_gev"}
            | {"scaffold.critic", "scaffold.layers", "scaffold.steps"},
        ),
        (
            create_generator_network,
            fcal.GeneratorSettings(kind="tutorial"),
            {"first", "blocks", "last", "scaffold.critic"},
        ),
    ],
    ids=["cnn", "gan", "tutorial"],
)
def test_checkpoint_tensors_keep_the_names_of_release_0_7_0(gun_showers, create_network, settings, expected_names):
    network = create_network(settings)
    network.prepare_training(gun_showers.fiducial_photons())
    module_names = set()
    for tensor_name in network.state_dict():
        component_count = 2 if tensor_name.startswith("scaffold.") else 1
        module_names.add(".".join(tensor_name.split(".")[:component_count]))
    assert module_names == expected_names
