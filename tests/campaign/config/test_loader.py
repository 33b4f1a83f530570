"""Loading campaign files and applying overrides, including the messages for invalid input."""

import re
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sciglass_opt import UserError, load

CAMPAIGN_TOML = '[evaluator]\nname = "sciglass"\npions = 700\n[optimizer]\nname = "sobol"\n'
KEYS = st.sampled_from(["seed", "budget", "trials", "evaluator", "name", "cache", "dir", "barrel", "objectives", ""])
VALUE_TEXTS = st.text() | st.sampled_from(["1", "-1", "[]", "{}", "nan", "1979-05-27"])


def load_text(text, *overrides):
    Path("campaign.toml").write_text(text, encoding="utf-8", newline="")
    return load("campaign.toml", overrides)


@pytest.mark.parametrize(
    "text",
    ["\ufeff" + CAMPAIGN_TOML.replace("\n", "\r\n\r\n"), CAMPAIGN_TOML.upper(), CAMPAIGN_TOML.replace("700", "7e2")],
    ids=["bom-and-crlf", "upper-case", "exponent"],
)
def test_load_accepts_equivalent_spellings(text):
    assert load_text(text) == load_text(CAMPAIGN_TOML)


def test_load_parses_overrides_as_numbers_strings_and_lists():
    campaign = load_text(
        CAMPAIGN_TOML, "Budget.Trials=7", "evaluator.physics.list=qgsp_bert", 'objectives=["e_over_p"]'
    )
    assert campaign.budget.trials == 7
    assert campaign.evaluator.physics.list == "QGSP_BERT"
    assert campaign.objectives == ("e_over_p",)
    assert campaign.evaluator.pions == 700


def test_load_applies_overrides_to_a_campaign_and_keeps_its_other_settings():
    original = load_text(CAMPAIGN_TOML, "evaluator.ddsim.timeout_s=5", "budget.events=9")
    campaign = load(original, ["evaluator.pions=8", "budget.trials=2"])
    assert (campaign.evaluator.pions, campaign.budget.trials) == (8, 2)
    assert (campaign.evaluator.ddsim.timeout_s, campaign.budget.events) == (5, 9)


def test_load_accepts_a_single_override_string(campaign_file):
    assert load(campaign_file, "budget.trials=5").budget.trials == 5


def test_load_resolves_a_relative_path_from_the_directory_of_the_file(tmp_path):
    (tmp_path / "study").mkdir()
    (tmp_path / "study/campaign.toml").write_text(CAMPAIGN_TOML + '[cache]\ndir = "own-cache"')
    assert load("study/campaign.toml").cache.dir == tmp_path / "study/own-cache"


def test_load_rejects_an_evaluator_as_source(campaign_file):
    with pytest.raises(UserError, match="expected a campaign file, a mapping or a Campaign, not a QuadraticEvaluator"):
        load(load(campaign_file).evaluator)


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("budget.trails=5", "budget: unknown key 'trails'; did you mean 'trials'?"),
        ("optimiser.name=sobol", "unknown key 'optimiser'; did you mean 'optimizer'?"),
        ("trials=5", "unknown key 'trials'; did you mean 'budget.trials'?"),
        (
            "evaluator.barrel.frames.thick=1",
            "evaluator.barrel.frames: unknown key 'thick'; did you mean 'thickness_cm'?",
        ),
        ("evaluator.name=sciglas", "unknown evaluator 'sciglas'; did you mean 'sciglass'?"),
        ("evaluator={pions = 5}", "evaluator: the key 'name' is required; choose from"),
        ("optimizer.name=nsga", "optimizer.name: should be 'auto', 'nsga2', 'sobol'"),
        ('objectives=["e_over_q"]', "unknown metric 'e_over_q'; did you mean 'e_over_p'?"),
        ("evaluator.physics.list=FTFP_BRET", "did you mean 'FTFP_BERT'?"),
        ("evaluator.efficiency=95", "evaluator.efficiency: should be less than 1 (got 95)"),
        ("evaluator.threshold_mev=7,3", "evaluator.threshold_mev: should be a valid number"),
        ("evaluator.eta_min=2", "eta_min should be below eta_max"),
        ("evaluator.barrel.rows=6", "6 rows at 2.811° do not fit"),
        ("evaluator.barrel.front_radius_cm=70", "lies beyond the front of the frames"),
        ("evaluator.barrel.glass.mass_fractions={Pb = 0.5}", "should add up to 1, not 0.5"),
        ("evaluator.ddsim.command=it's", "evaluator.ddsim.command: No closing quotation"),
        ("budget.trials=true", "trials cannot be true or false"),
        ("budget=3", "budget: should be a table"),
        ("evaluator=3", "evaluator: should be a table"),
        ("evaluator.pions.x=3", "pions is not a table, so it has no key 'x'"),
        ("seed", "--set takes KEY=VALUE, such as budget.trials=50, not 'seed'"),
        ("verification.seed=1", "verification.seed (1) would verify the finalists on the events that selected them"),
        ("verification.margins.e_over_q=1", "margins: unknown objective 'e_over_q'; did you mean 'e_over_p'?"),
    ],
)
def test_load_rejects_invalid_override(override, message):
    with pytest.raises(UserError, match=re.escape(message)):
        load_text(CAMPAIGN_TOML, override)


@pytest.mark.parametrize(
    ("text", "message"),
    [("", "evaluator: is missing"), ("seed 3", "is not valid TOML.*line 1"), ("#" * 2_000_000, "limit of 1 MB")],
    ids=["empty", "malformed", "too-large"],
)
def test_load_rejects_invalid_file(text, message):
    with pytest.raises(UserError, match=message):
        load_text(text)


@given(key_path=st.lists(KEYS, min_size=1, max_size=3), value_text=VALUE_TEXTS)
def test_load_returns_a_stable_campaign_or_blames_the_override(key_path, value_text):
    try:
        campaign = load({"evaluator": {"name": "sciglass"}}, [f"{'.'.join(key_path)}={value_text}"])
    except UserError as error:
        assert str(error).startswith(("settings with --set: ", "--set"))  # noqa: PT017
    else:
        assert load(campaign) == campaign
