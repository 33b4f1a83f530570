"""The selection of the showers that a classifier or a generator learns from."""

from fcal.data.showers import Showers
from fcal.settings import ClassifierSettings, ModelSettings

from .generators.generator import select_modeled_showers


def select_training_showers(showers: Showers, settings: ModelSettings) -> Showers:
    """Return those of `showers` that the model of `settings` is trained and validated on.

    A classifier uses all photons and split-offs. A generator uses the fiducial photons of its energy range.

    Raises:
        UserError: `showers` lack labels, or the thrown energies that a generator requires.
    """
    if isinstance(settings, ClassifierSettings):
        return showers.select_labeled()
    return select_modeled_showers(showers, settings)
