"""Copying the installed templates."""

import pytest

import sciglass_opt
from sciglass_opt import UserError


@pytest.mark.parametrize("name", sciglass_opt.list_templates())
def test_init_writes_a_valid_campaign_and_never_overwrites_it(name):
    paths = sciglass_opt.init(name, "new/campaign.toml")
    assert all(path.is_file() for path in paths)
    sciglass_opt.load(paths[0]).optimizer.check_unused_keys()
    with pytest.raises(UserError, match=r"new/campaign\.toml exists already"):
        sciglass_opt.init(name, "new/campaign.toml")
