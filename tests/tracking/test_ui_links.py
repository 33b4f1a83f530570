from sciglass_opt.evaluation import Measurement
from sciglass_opt.evaluation.trials import Trial
from sciglass_opt.tracking.ui_links import UiLinks, create_line_matcher


def test_line_matcher_recognizes_every_line_of_note_with_truncated_front():
    metrics = {"loss": Measurement(1.5, 0.1)}
    trials = {f"run{number}": Trial(number, {}, "sobol", state="measured", metrics=metrics) for number in range(12)}
    note = UiLinks("1").format_campaign_note("campaign", 30, trials, "**Measured again.** No winner.")
    is_generated = create_line_matcher(["loss"], "**Measured again.** No winner.")
    assert "2 more are on the front" in note
    assert note.count("\n- [trial") == 10
    assert [line for line in note.splitlines() if line and not is_generated(line)] == []


def test_line_matcher_recognizes_heading_of_0_7_0_store_unless_edited():
    heading = (
        "**The reference and the Pareto front, after 3 measured designs.** "
        "The front was picked on these very events, so its figures lean high."
    )
    is_generated = create_line_matcher(["loss"], None)
    assert is_generated(heading)
    assert not is_generated(f"{heading} I disagree.")
