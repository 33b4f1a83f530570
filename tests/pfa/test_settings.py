from pfa import April


def test_april_preset_sets_energy_and_reclustering_in_any_letter_case():
    settings = April(preset="Paper")
    assert (settings.energy, settings.reclustering) == ("linear", "none")


def test_april_explicit_setting_overrides_the_preset():
    assert April(preset="paper", energy="quadratic").energy == "quadratic"
