from pathlib import Path

import pytest
import safetensors.torch

from pfa.reconstruction.reclustering.model import load_network, save_network
from pfa.settings import SHIPPED_NETWORK_PATH
from sciglass_opt import UserError


def test_save_network_reproduces_the_shipped_file():
    save_network(load_network(SHIPPED_NETWORK_PATH), Path("network"))
    assert Path("network").read_bytes() == SHIPPED_NETWORK_PATH.read_bytes()


def test_load_network_rejects_a_text_file():
    path = Path("network").absolute()
    path.write_text("weights")
    with pytest.raises(UserError, match="network is corrupt"):
        load_network(path)


def test_load_network_rejects_another_format():
    path = Path("network").absolute()
    safetensors.torch.save_file(safetensors.torch.load_file(SHIPPED_NETWORK_PATH), path, {"format": "other"})
    with pytest.raises(UserError, match=r"format is 'other'.*`pfa train`"):
        load_network(path)
