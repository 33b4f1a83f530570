import os
import pickle
from pathlib import Path

import pytest
import safetensors
import torch
from torch import nn

from sciglass_opt import UserError
from sciglass_opt.training.weights import WeightsFormat, declare_stored_names, load_weights, save_weights

PLAIN_FORMAT = WeightsFormat("plain 1", "plain train")
CHECKSUM_FORMAT = WeightsFormat("checksum 1", "checksum train", header_key="nested")
PATH = Path("model.safetensors")


def create_model(_metadata=""):
    return nn.Linear(2, 1)


def create_renamed_model(_metadata=""):
    inner_module = nn.ModuleDict({"head": nn.Linear(2, 1), "head_norm": nn.LayerNorm(1, bias=False)})
    inner_module.register_buffer("step_count", torch.rand(1))
    declare_stored_names(inner_module, head="last", step_count="steps")
    return nn.ModuleDict({"inner": inner_module, "head": nn.Linear(1, 1, bias=False)})


@pytest.mark.parametrize(("weights_format", "metadata"), [(PLAIN_FORMAT, ""), (CHECKSUM_FORMAT, "width = 2")])
def test_load_weights_returns_the_saved_tensors_and_metadata(weights_format, metadata):
    model = create_model()
    save_weights(PATH, model, weights_format, metadata)
    loaded_model, loaded_metadata = load_weights(PATH, weights_format, create_model)
    torch.testing.assert_close(loaded_model.state_dict(), model.state_dict(), rtol=0, atol=0)
    assert loaded_metadata == metadata
    assert not loaded_model.training


def test_load_weights_reads_a_file_again_only_after_it_changed():
    save_weights(PATH, create_model(), PLAIN_FORMAT)
    first_model, _ = load_weights(PATH, PLAIN_FORMAT, create_model)
    assert load_weights(PATH, PLAIN_FORMAT, create_model)[0] is first_model
    save_weights(PATH, create_model(), PLAIN_FORMAT)
    assert not torch.equal(load_weights(PATH, PLAIN_FORMAT, create_model)[0].weight, first_model.weight)


def test_load_weights_leaves_the_default_generator_unchanged():
    save_weights(PATH, create_model(), PLAIN_FORMAT)
    original_state = torch.get_rng_state()
    load_weights(PATH, PLAIN_FORMAT, create_model)
    assert torch.equal(torch.get_rng_state(), original_state)


@pytest.mark.parametrize(
    "corrupt_content",
    [
        pytest.param(lambda _content: b"", id="empty"),
        pytest.param(lambda content: content[:-8], id="truncated"),
        pytest.param(lambda content: content[:-1] + bytes([content[-1] ^ 1]), id="tensor"),
        pytest.param(lambda content: content.replace(b"seed = 1", b"seed = 2"), id="metadata"),
    ],
)
def test_load_weights_rejects_a_corrupt_file(corrupt_content):
    save_weights(PATH, create_model(), CHECKSUM_FORMAT, "seed = 1")
    PATH.write_bytes(corrupt_content(PATH.read_bytes()))
    with pytest.raises(UserError, match=r"model\.safetensors is corrupt"):
        load_weights(PATH, CHECKSUM_FORMAT, create_model)


def test_load_weights_rejects_another_format():
    save_weights(PATH, create_model(), PLAIN_FORMAT)
    with pytest.raises(
        UserError, match="format is None, not 'checksum 1'; create a weights file with `checksum train`"
    ):
        load_weights(PATH, CHECKSUM_FORMAT, create_model)


def test_load_weights_rejects_a_missing_file():
    with pytest.raises(UserError, match=r"cannot read the weights file model\.safetensors: No such file"):
        load_weights(PATH, PLAIN_FORMAT, create_model)


def test_load_weights_rejects_an_oversized_file():
    PATH.touch()
    os.truncate(PATH, 10**9 + 1)
    with pytest.raises(UserError, match="1,000,000,001 bytes exceed the limit of 1000 MB"):
        load_weights(PATH, PLAIN_FORMAT, create_model)


def test_declare_stored_names_renames_only_the_declared_attributes_in_the_file():
    model = create_renamed_model()
    save_weights(PATH, model, PLAIN_FORMAT)
    with safetensors.safe_open(PATH, "pt") as file:
        stored_names = set(file.keys())
    assert stored_names == {
        "head.weight",
        "inner.head_norm.weight",
        "inner.last.bias",
        "inner.last.weight",
        "inner.steps",
    }
    loaded_model, _ = load_weights(PATH, PLAIN_FORMAT, create_renamed_model)
    assert torch.equal(loaded_model.inner.head.weight, model.inner.head.weight)
    assert torch.equal(loaded_model.inner.step_count, model.inner.step_count)


def test_declare_stored_names_survives_pickling():
    model = pickle.loads(pickle.dumps(create_renamed_model()))
    assert "inner.steps" in model.state_dict()
