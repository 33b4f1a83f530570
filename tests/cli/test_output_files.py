"""Commands that write a file never overwrite an input, a journal or a campaign file."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

import sciglass_opt
from sciglass_opt import UserError
from sciglass_opt.core.files import check_distinct_paths, check_writable

DATA_DIRECTORY = Path(__file__).parents[1] / "data"


@pytest.fixture
def journal_path():
    Path("campaign").mkdir()
    return Path(shutil.copy(DATA_DIRECTORY / "journal_format_1.jsonl", "campaign/journal.jsonl"))


@pytest.mark.parametrize("suffix", [".csv", ".parquet"])
@pytest.mark.parametrize("create_link", [Path.symlink_to, Path.hardlink_to])
def test_export_rejects_link_to_journal(journal_path, suffix, create_link):
    content = journal_path.read_bytes()
    create_link(Path(f"table{suffix}"), journal_path)
    with pytest.raises(UserError, match="specify another file"):
        sciglass_opt.export("campaign", f"table{suffix}")
    assert journal_path.read_bytes() == content


@pytest.mark.usefixtures("journal_path")
def test_export_rejects_user_table(cli):
    Path("designs.csv").write_text("x,y\n1,2\n")
    assert (
        "is not an earlier export"
        in cli("export", "campaign", "--output", "campaign/../designs.csv", exit_code=2).stderr
    )
    assert Path("designs.csv").read_text() == "x,y\n1,2\n"


@pytest.mark.usefixtures("journal_path")
def test_export_replaces_earlier_export_unless_user_added_column():
    sciglass_opt.export("campaign", "table.csv")
    table = pd.read_csv("table.csv")
    table.head(3).assign(winner=False).to_csv("table.csv", index=False)
    sciglass_opt.export("campaign", "table.csv")
    pd.testing.assert_frame_equal(pd.read_csv("table.csv"), table)

    table.assign(comment="check this").to_csv("table.csv", index=False)
    with pytest.raises(UserError, match="is not an earlier export"):
        sciglass_opt.export("campaign", "table.csv")


def test_export_rejects_export_that_may_be_start_from(journal_path):
    sciglass_opt.export("campaign", "source.csv")
    journal_path.write_text(journal_path.read_text().replace('"origin":"sobol"', '"origin":"given"'))
    with pytest.raises(UserError, match="is not an earlier export"):
        sciglass_opt.export("campaign", "source.csv")
    for _ in range(2):
        sciglass_opt.export("campaign", "own.csv")
    assert "given" in set(pd.read_csv("own.csv").origin)


@pytest.mark.parametrize(("existing_name", "file_name"), [("mine.toml", "mine.toml"), ("strips.py", "new.toml")])
def test_init_rejects_existing_file_behind_missing_directory(existing_name, file_name):
    Path(existing_name).write_text("user content")
    with pytest.raises(UserError, match=existing_name):
        sciglass_opt.init("function", f"missing/../{file_name}")
    assert Path(existing_name).read_text() == "user content"


def test_check_distinct_paths_compares_links_and_missing_files():
    Path("input").touch()
    Path("link").hardlink_to("input")
    check_distinct_paths(Path("output"), None, Path("missing"), Path("input"))
    for output, other_path in (("link", "input"), ("missing/../output", "output")):
        with pytest.raises(UserError, match=f"would replace {other_path}"):
            check_distinct_paths(Path(output), None, Path(other_path))


def test_check_writable_rejects_journal_and_campaign_file(journal_path, campaign_file):
    for path in (journal_path, campaign_file):
        with pytest.raises(UserError, match=f"would replace .*{path.name}"):
            check_writable(path)
