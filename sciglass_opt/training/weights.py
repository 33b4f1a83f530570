"""Reading and writing weights files, which hold the tensors of a trained PyTorch model in the safetensors format.

Besides its tensors, a safetensors file has a header of strings. The header names a `WeightsFormat`, so that a file of
another package or version is rejected. It can also hold metadata: a text about the model, such as its settings.
"""

import hashlib
import json
import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, cast

import safetensors.torch
from torch import Tensor, nn

from sciglass_opt.core.errors import UserError
from sciglass_opt.core.files import write_bytes_atomically

from .torch_state import seed_torch

MAX_FILE_SIZE_MB = 1000
_FORMAT_KEY, _METADATA_KEY, _CHECKSUM_KEY = "format", "card", "sha256"
_read_lock = threading.Lock()


@dataclass(frozen=True)
class WeightsFormat:
    """The header layout of one package's weights files.

    Attributes:
        name: The stored name and version of the format.
        train_command: The command that writes such a file, for error messages.
        header_key: If it is set, the header has this one key, whose value is a JSON object with `name`, the metadata
            and a checksum. If it is None, the header holds `name` only, and the format has no metadata or checksum.
    """

    name: str
    train_command: str
    header_key: str | None = None


def save_weights(path: Path, model: nn.Module, weights_format: WeightsFormat, metadata: str = "") -> None:
    """Write the tensors of `model`, and `metadata` if `weights_format` stores any, atomically to `path`.

    The model may be on any device. Equal tensors and metadata give byte-identical files.
    """
    tensors = {name: tensor.cpu().contiguous() for name, tensor in model.state_dict().items()}
    header = {_FORMAT_KEY: weights_format.name}
    if weights_format.header_key:
        header |= {_METADATA_KEY: metadata, _CHECKSUM_KEY: _compute_checksum(metadata, tensors)}
        # safetensors writes several header keys in an arbitrary order, so the fields are nested under one key.
        header = {weights_format.header_key: json.dumps(header)}
    write_bytes_atomically(path, safetensors.torch.save(tensors, header))


def load_weights[Model: nn.Module](
    path: Path, weights_format: WeightsFormat, create_model: Callable[[str], Model]
) -> tuple[Model, str]:
    """Load a weights file into a new model on the CPU, in evaluation mode.

    A process reads a file again only after it has changed, so callers share the model and must not modify it.

    Args:
        path: The weights file.
        weights_format: The format that the file must have.
        create_model: Returns an untrained model for the file's metadata, or raises `UserError`. It is part of the
            key under which the model is cached, so pass a module-level function.

    Returns:
        The model and the metadata, which is empty if the format stores none.

    Raises:
        UserError: The file is unreadable, larger than `MAX_FILE_SIZE_MB`, corrupt, or of another format.
    """
    try:
        stat_result = path.stat()
        if stat_result.st_size > MAX_FILE_SIZE_MB * 10**6:
            raise UserError(f"its {stat_result.st_size:,} bytes exceed the limit of {MAX_FILE_SIZE_MB} MB")
        # Unlike the modification time, the change time is new after a copy that preserves timestamps.
        file_signature = stat_result.st_ino, stat_result.st_ctime_ns
        with _read_lock:
            model, metadata = _read_model(path, file_signature, weights_format, create_model)
    except UserError as error:
        raise UserError(f"cannot load the weights file {path}: {error}") from None
    except OSError as error:
        raise UserError(f"cannot read the weights file {path}: {error.strerror or error}") from None
    except (safetensors.SafetensorError, ValueError, KeyError, RuntimeError) as error:
        raise UserError(f"the weights file {path} is corrupt: {str(error).splitlines()[0]}") from None
    return cast("Model", model), metadata


def declare_stored_names(module: nn.Module, **stored_names: str) -> None:
    """Make weights files and checkpoints name some submodules and buffers of `module` differently from Python.

    Args:
        module: The module that has them as attributes.
        stored_names: The name in files of each such attribute, by its Python name.
    """
    python_names = {stored_name: python_name for python_name, stored_name in stored_names.items()}
    module.register_state_dict_post_hook(partial(_rename_tensors, stored_names))
    module.register_load_state_dict_pre_hook(partial(_rename_tensors, python_names))


def _rename_tensors(
    new_names: Mapping[str, str], _module: nn.Module, tensors: dict[str, Tensor], prefix: str, *_hook_arguments: Any
) -> None:
    """Rename, in place, the component that follows `prefix` in each dotted key of `tensors`."""
    renamed_tensors = {}
    for key in [key for key in tensors if key.startswith(prefix)]:
        attribute, dot, suffix = key.removeprefix(prefix).partition(".")
        renamed_tensors[prefix + new_names.get(attribute, attribute) + dot + suffix] = tensors.pop(key)
    tensors.update(renamed_tensors)


@lru_cache(maxsize=16)
def _read_model(
    path: Path, _file_signature: object, weights_format: WeightsFormat, create_model: Callable[[str], nn.Module]
) -> tuple[nn.Module, str]:
    with safetensors.safe_open(path, "pt") as file:
        header = file.metadata() or {}
        if weights_format.header_key:
            header = json.loads(header.get(weights_format.header_key, "{}"))
        if header.get(_FORMAT_KEY) != weights_format.name:
            raise UserError(
                f"its format is {header.get(_FORMAT_KEY)!r}, not {weights_format.name!r}; "
                f"create a weights file with `{weights_format.train_command}`"
            )
        tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118 - the file is not iterable
    metadata = ""
    if weights_format.header_key:
        metadata = header[_METADATA_KEY]
        if _compute_checksum(metadata, tensors) != header[_CHECKSUM_KEY]:
            raise ValueError("its contents do not match its checksum")
    # The initial weights are overwritten. The seed only keeps them from advancing the caller's random stream.
    with seed_torch(0):
        model = create_model(metadata)
    model.load_state_dict(tensors)
    return model.eval(), metadata


def _compute_checksum(metadata: str, tensors: Mapping[str, Tensor]) -> str:
    digest = hashlib.sha256(metadata.encode())
    for name in sorted(tensors):
        digest.update(name.encode() + tensors[name].numpy().tobytes())
    return digest.hexdigest()
