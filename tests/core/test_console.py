from rich.progress import MofNCompleteColumn

from sciglass_opt.core.console import create_progress_bar, disable_progress_animation

ESCAPE_CHARACTER = "\x1b"


def test_disable_progress_animation_prints_only_the_final_state_within_its_block(monkeypatch, capsys):
    def capture_progress_bar():
        with create_progress_bar(MofNCompleteColumn()) as progress:
            task_id = progress.add_task("Simulating", total=2)
            progress.update(task_id, advance=1, refresh=True)
            progress.update(task_id, advance=1, refresh=True)
        return capsys.readouterr().err

    # These variables make Rich treat standard error as a terminal.
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    monkeypatch.setenv("TERM", "xterm")
    with disable_progress_animation():
        [line] = capture_progress_bar().splitlines()
    assert "2/2" in line
    assert ESCAPE_CHARACTER not in line
    assert ESCAPE_CHARACTER in capture_progress_bar()
