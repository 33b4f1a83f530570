from sciglass_opt.tracking.notes import merge_note


def is_generated(line):
    return line.startswith("g")


def test_merge_note_shortens_only_generated_text():
    user_text = "u" * 4980
    assert merge_note(f"{user_text}\ng0", "g1\n" + "g" * 30, is_generated) == f"{user_text}\n\ng1"


def test_merge_note_keeps_note_without_generated_line():
    assert merge_note("only user text", "g1", is_generated) == "only user text"
