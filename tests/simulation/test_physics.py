import pytest

from sciglass_opt.core.errors import UserError
from sciglass_opt.simulation import Physics


def test_physics_accepts_list_name_in_any_case():
    assert Physics(list="shielding_emz").list == "Shielding_EMZ"


def test_physics_suggests_the_nearest_list_name():
    with pytest.raises(UserError, match="unknown physics list 'FTFP_BRET'; did you mean 'FTFP_BERT'"):
        Physics.parse_table({"list": "FTFP_BRET"}, "physics")


@pytest.mark.parametrize(
    ("name", "expected"), [("FTFP_BERT_EMZ", False), ("QGSP_BIC_HP_EMZ", True), ("ShieldingM", True), ("LBE", True)]
)
def test_needs_neutron_data_only_for_high_precision_lists(name, expected):
    assert Physics(list=name).needs_neutron_data is expected
