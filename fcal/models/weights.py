"""Finding, loading and saving the weights files of the FCAL's models.

A model is specified by the path of its weights file, or by the name of a shipped model. Shipped models are the files
`ROLE-NAME.safetensors` in `fcal/weights`, where the role is `classifier` or `generator`.
"""

from collections.abc import Callable
from pathlib import Path

from sciglass_opt.core.errors import UserError
from sciglass_opt.core.settings import format_unknown_name
from sciglass_opt.training.weights import WeightsFormat, load_weights, save_weights

from .metadata import ModelMetadata, Role
from .trainable import TrainableModel

_FORMAT = WeightsFormat("sciglass-opt fcal model 1", "fcal train", header_key="fcal")
_SHIPPED_DIRECTORY = Path(__file__).parents[1] / "weights"


def find_weights_file(model: Path | str, role: Role) -> Path:
    """Return the file of the shipped model of this `role` that is named `model`, or else `model` as an absolute path.

    Raises:
        UserError: There is no such file.
    """
    shipped_files = _find_shipped_files(role)
    path = shipped_files.get(str(model).lower(), Path(model)).absolute()
    if not path.is_file():
        suggestion = format_unknown_name(f"shipped {role}", str(model), shipped_files)
        raise UserError(f"there is no file {model}, and {suggestion}")
    return path


def list_weights_files(model: Path | str | None, role: Role) -> list[Path]:
    """Return the weights files that a call with `model` may read. For None, those are all shipped ones of `role`."""
    if model:
        return [find_weights_file(model, role)]
    return list(_find_shipped_files(role).values())


def save_model(path: Path, network: TrainableModel, metadata: ModelMetadata) -> None:
    """Write the tensors of `network` and its `metadata` to the weights file `path`."""
    save_weights(path, network, _FORMAT, metadata.model_dump_json())


def load_model[Network: TrainableModel](
    model: Path | str, role: Role, create_network: Callable[[str], Network]
) -> tuple[Network, ModelMetadata]:
    """Return a trained network and its metadata. A process reads a file again only after it has changed.

    Args:
        model: The name of a shipped model, or the path of a weights file.
        role: The role among whose shipped models `model` is looked up.
        create_network: A module-level function that returns the untrained network for metadata in JSON.

    Raises:
        UserError: The file is missing, corrupt or of another format.
    """
    network, metadata_json = load_weights(find_weights_file(model, role), _FORMAT, create_network)
    return network, ModelMetadata.model_validate_json(metadata_json)


def _find_shipped_files(role: Role) -> dict[str, Path]:
    return {path.stem.removeprefix(f"{role}-"): path for path in _SHIPPED_DIRECTORY.glob(f"{role}-*.safetensors")}
