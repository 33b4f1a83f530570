"""The record of how an FCAL model was trained, which its weights file stores beside the tensors."""

from dataclasses import replace
from typing import Any, Literal, Self

from pydantic import BaseModel, Field

from fcal.data.patches import resize_patches
from fcal.data.showers import Showers
from fcal.data.symmetry import CORE_SIZE
from sciglass_opt.core.errors import UserError

Role = Literal["classifier", "generator"]


class ModelMetadata(BaseModel, frozen=True, validate_by_name=True, serialize_by_alias=True):
    """The settings and the training sample of a model. Files store a field under its alias, if it has one.

    Attributes:
        role: Whether the model classifies showers or generates them.
        settings: The values of its `ClassifierSettings` or `GeneratorSettings`.
        seed: The seed of its training.
        patch_size: The number of rows and of columns in the patches (shower images) that it was trained on.
        energy_range_gev: The range of its training showers: their patch sums for a classifier, and their thrown
            energies for a generator.
        sample_digest: The digest of the file that it was trained on.
        training_hashes: Hashes of some training showers, which identify a shuffled or partial copy of that file.
    """

    role: Role
    settings: dict[str, Any]
    seed: int
    patch_size: int = Field(alias="size")
    energy_range_gev: tuple[float, float] = Field(alias="energy_gev")
    sample_digest: str = Field(default="", alias="sample")
    training_hashes: tuple[int, ...] = ()

    @classmethod
    def parse_for_role(cls, json_text: str, expected_role: Role) -> Self:
        """Return the metadata in `json_text`. Raise `UserError` if its role is not `expected_role`."""
        metadata = cls.model_validate_json(json_text)
        if metadata.role != expected_role:
            raise UserError(f"it holds a {metadata.role}, not a {expected_role}")
        return metadata

    def match_patch_size(self, showers: Showers) -> Showers:
        """Return `showers` with their patches cropped or padded to `patch_size`.

        Raises:
            UserError: The patches lack cells that the model was trained on within the central 7 × 7.
        """
        size = showers.patches.shape[1]
        if size < min(self.patch_size, CORE_SIZE):
            raise UserError(
                f"patches of {size} × {size} are too small for a model trained on {self.patch_size} × {self.patch_size}"
            )
        return replace(showers, patches=resize_patches(showers.patches, self.patch_size))
