import pytest

from sciglass_opt.declarative.conditions import ParameterConditions

# Each condition comes before those of the parameters that it reads.
CONDITIONS = ParameterConditions(
    {
        "grade": "metal == 'Lead'",
        "coating": "not metal == 'Lead'",
        "cooling": "metal == 'Iron' or layers > 5",
        "metal": "shielded == true",
    }
)


@pytest.mark.parametrize(
    ("shielded", "metal", "layers", "expected_names"),
    [
        (True, "Lead", 1, {"coating", "cooling"}),
        (True, "Iron", 1, {"grade"}),
        (False, "Lead", 1, {"metal", "grade", "coating", "cooling"}),
        (False, "Iron", 1, {"metal", "grade", "coating", "cooling"}),
        (False, "Lead", 9, {"metal", "grade", "coating"}),
    ],
)
def test_list_inactive_names_ignores_the_value_of_an_inactive_parameter(shielded, metal, layers, expected_names):
    design = {"shielded": shielded, "metal": metal, "layers": layers}
    assert set(CONDITIONS.list_inactive_names(design)) == expected_names
