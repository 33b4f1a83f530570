import fcal
from fcal.models.generators.generator import create_generator_network


def test_tutorial_gan_has_its_published_parameter_count():
    network = create_generator_network(fcal.GeneratorSettings(kind="tutorial"))
    assert sum(parameter.numel() for parameter in network.parameters()) == 126_913
