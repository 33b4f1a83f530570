import shutil
from pathlib import Path

import pytest

import fcal
from sciglass_opt import UserError


@pytest.mark.parametrize(
    "corrupt_content",
    [
        pytest.param(lambda _content: b"", id="empty"),
        pytest.param(lambda content: content[:-8], id="truncated"),
        pytest.param(lambda content: content[:-8] + bytes([content[-8] ^ 1]) + content[-7:], id="tensor"),
        pytest.param(lambda content: content.replace(b'seed\\\\\\":1', b'seed\\\\\\":2'), id="metadata"),
    ],
)
def test_load_rejects_a_corrupt_weights_file(weights_file, corrupt_content):
    Path("model.safetensors").write_bytes(corrupt_content(weights_file.read_bytes()))
    with pytest.raises(UserError, match=r"model\.safetensors is corrupt"):
        fcal.Classifier.load("model.safetensors")


def test_load_reads_a_file_once(weights_file):
    path = shutil.copy(weights_file, "model.safetensors")
    assert fcal.Classifier.load(path).network is fcal.Classifier.load(path).network


def test_load_rejects_a_model_of_the_other_role(weights_file):
    with pytest.raises(UserError, match="holds a classifier, not a generator"):
        fcal.Generator.load(weights_file)


def test_load_suggests_a_shipped_name():
    with pytest.raises(UserError, match="did you mean 'gan-narrow'"):
        fcal.Generator.load("gan_narrow")
