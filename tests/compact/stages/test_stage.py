"""One stage on one chunk, with small shell scripts as the user's programs."""

from pathlib import Path

import numpy as np
import pytest
import uproot

from sciglass_opt import UserError
from sciglass_opt.compact.sample_tasks import FileSource
from sciglass_opt.compact.stages import files
from sciglass_opt.compact.stages.settings import StageSettings
from sciglass_opt.compact.stages.stage import Stage
from sciglass_opt.core.errors import InfrastructureError, SourceChangedError
from sciglass_opt.simulation import Ddsim, Physics
from sciglass_opt.simulation.chunks import Chunk

CHUNK = Chunk(FileSource(""), event_count=3, seed=0, index=0, physics=Physics(), collections=(), fields=())
COMPACT_FILES = {"compact.xml": "main\n", "include.xml": "include\n"}
COMMAND = "sh reco.sh {input} {output}"


def create_stage(script='cp "$1" "$2"', command=COMMAND, parameter_names=("cut",), **table):
    Path("reco.sh").write_text(script)
    settings = StageSettings.parse_table({"command": command, **table}, "stages.reco")
    return Stage.from_settings("reco", settings, Path.cwd(), parameter_names, Ddsim().launcher())


def run_stage(stage, event_count=3):
    def write_input(directory):
        with uproot.recreate(directory / "input.root") as file:
            file.mktree("events", {"energy": np.ones(event_count)})
        return directory / "input.root"

    return stage.process_chunk({"cut": "1; $(x)"}, CHUNK, COMPACT_FILES, write_input)


def test_process_chunk_fills_placeholders_of_command_and_wrapper():
    script = 'cat "$3" "$(dirname "$3")/include.xml" >"$2"; echo "$4|$5|$6" >>"$2"; test "$BOUND/input.root" = "$1"'
    command = f"{COMMAND} {{compact}} {{seed}} {{event_count}} {{cut}}"
    stage = create_stage(script, command, wrapper="env BOUND={directory}", output_suffix=".txt")
    assert run_stage(stage).decode() == f"main\ninclude\n{CHUNK.create_random_state()[0]}|3|1; $(x)\n"


@pytest.mark.slow
def test_process_chunk_runs_root_macro_in_runtime():
    Path("count.C").write_text(
        "void count(const char* input, const char* output) { TFile file(input); "
        'std::ofstream(output) << file.Get<TTree>("events")->GetEntries(); }'
    )
    command = """root -l -b -q 'count.C("{input}", "{output}")'"""
    assert run_stage(create_stage(command=command, in_runtime=True, output_suffix=".txt")) == b"3"


@pytest.mark.parametrize(
    ("script", "error_type", "message"),
    [
        ("exit 255", UserError, "exited with status 255"),
        ("true", UserError, r"exited without writing the file \{output\}"),
        ('head -c 300 "$1" >"$2"', UserError, "wrote no valid ROOT file .* is truncated"),
        ("kill -9 $$", InfrastructureError, "was killed by signal 9"),
    ],
)
def test_process_chunk_reports_failure_with_log(script, error_type, message):
    with pytest.raises(error_type, match=f"(?s)the stage reco {message}.*log line"):
        run_stage(create_stage(f"echo log line; {script}"))


def test_process_chunk_enforces_timeout():
    with pytest.raises(UserError, match=r"the stage reco exceeded its timeout of 0\.05 s"):
        run_stage(create_stage("sleep 60", timeout_s=0.05))


def test_process_chunk_rejects_missing_events_unless_stage_filters_them():
    with pytest.raises(UserError, match=r"wrote 2 of 3 events; .* evaluator\.stages\.reco\.filters_events = true"):
        run_stage(create_stage(), event_count=2)
    assert run_stage(create_stage(filters_events=True), event_count=2).startswith(b"root")


def test_process_chunk_rejects_file_above_size_limit():
    stage = create_stage(f'truncate -s {files.MAX_FILE_SIZE_MB + 1}MB "$2"', output_suffix=".dat")
    with pytest.raises(UserError, match="wrote 501 MB for one chunk, and the limit is 500 MB; lower"):
        run_stage(stage)


@pytest.mark.parametrize("name", ["reco.sh", "gains.txt"])
def test_process_chunk_detects_edit_during_run(name):
    Path("gains.txt").touch()
    stage = create_stage(depends_on="gains.txt")
    Path(name).write_text("edited")
    with pytest.raises(SourceChangedError, match=f"{name} has changed"):
        run_stage(stage)


def test_digest_covers_files_and_version_but_not_timeout():
    digest = create_stage().digest
    assert create_stage(timeout_s=1).digest == digest
    assert create_stage(version="2").digest != digest
    assert create_stage("true").digest != digest


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"command": "sh reco.sh {input}"}, r"lacks \{output\}"),
        ({"command": "cat {input} > {output}"}, "has the operator >, but no shell runs it"),
        ({"command": "sh 'reco.sh {input} {output}"}, "command: No closing quotation"),
        ({"command": f"{COMMAND} {{compct}}"}, "unknown placeholder 'compct'; did you mean 'compact'"),
        (
            {"command": f"{COMMAND} {{seed}}", "parameter_names": ["seed"]},
            r"\{seed\} is both a placeholder and a parameter",
        ),
        ({"command": "absent-recon {input} {output}"}, "there is no program absent-recon; specify its path"),
        ({"command": "./reco.sh {input} {output}"}, r"reco\.sh is not executable"),
        ({"command": 'root \'fit.C("{input}", "{output}")\'', "in_runtime": True}, r"there is no file .*/fit\.C$"),
        ({"command": "{python} {input} {output}", "in_runtime": True}, "write `python` instead"),
        ({"depends_on": "gains.txt"}, r"there is no file .*gains\.txt"),
        ({"output_suffix": "root"}, "output_suffix: should be the end of a file name"),
        ({"input_suffix": ".root"}, 'input_suffix is only for a stage with input = "ddsim"'),
        ({"input": "ddsim", "input_suffix": ".edm4hep"}, r"input_suffix must end in \.root or \.slcio"),
        ({"input": "ddsim", "hit_fields": "particle"}, 'hit_fields is only for a stage with input = "hits"'),
    ],
)
def test_from_settings_rejects_invalid_table(table, message):
    with pytest.raises(UserError, match=message):
        create_stage(**table)
