"""The `[cluster]` table, and the cost estimate of a dry run for it."""

import subprocess
from pathlib import Path

import pytest

import sciglass_opt
from sciglass_opt import UserError
from sciglass_opt.cluster import ClusterSettings


@pytest.mark.parametrize(
    ("table", "expected_pattern"),
    [
        ({"partition": "short"}, 'partition requires kind = "slurm"'),
        ({"kind": "scheduler"}, 'kind = "scheduler" requires address'),
        ({"kind": "scheduler", "address": "tcp://node7:8786"}, "Start the scheduler with TLS keys"),
        ({"kind": "scheduler", "address": "node7"}, "address: must have the form .* not 'node7'"),
        ({"kind": "slurm", "walltime": "2:00"}, 'walltime: must be "HH:MM:SS"'),
        ({"kind": "slurm", "memory": 4000}, "memory: must be at least 100 MB, with a unit"),
        ({"kind": "slurm", "account": "a\nrm x"}, "account: must be one name"),
        ({"kind": "slurm", "directives": ["qos=long"]}, "directives: each directive must be one line"),
        ({"kind": "slurm", "directives": ["--qos=a --time=9"]}, "--time is not allowed"),
        ({"kind": "slurm", "directives": ["--wait"]}, "--wait is not allowed"),
        ({"kind": "slurm", "directives": ["--comment='a"]}, "has an unclosed quote"),
        ({"kind": "slurm", "min_jobs": 3, "max_jobs": 2}, r"min_jobs \(3\) must not exceed max_jobs \(2\)"),
    ],
)
def test_parse_table_names_the_invalid_key(table, expected_pattern):
    with pytest.raises(UserError, match=expected_pattern):
        ClusterSettings.parse_table(table, "test")


@pytest.mark.parametrize(
    ("table", "expected_count"),
    [
        ({"workers": 5}, 5),
        ({"kind": "in-process", "workers": 5}, 1),
        ({"kind": "slurm", "cores": 4}, 40),
        ({"kind": "slurm", "cores": 4, "workers": 5}, 8),
        ({"kind": "slurm", "cores": 4, "workers": 5, "max_jobs": 3}, 12),
    ],
)
def test_slot_count_follows_the_kind(table, expected_count):
    assert ClusterSettings.parse_table(table, "test").slot_count == expected_count


def test_dry_run_prints_a_valid_script_and_the_cpu_hours_and_writes_no_file(cli, monkeypatch):
    monkeypatch.setenv("SCIGLASS_OPT_RUNTIME", "absent")
    cli("init", "slurm", "slurm.toml")
    script = cli("run", "slurm.toml", "--dir=output", "--dry-run", "--set=cluster.walltime=02:30:00").stdout
    subprocess.run(["bash", "-n"], input=script, text=True, check=True)
    assert "#SBATCH -t 02:30:00" in script
    assert "CPU hours" in script
    assert [path.name for path in Path().iterdir()] == ["slurm.toml"]


def test_dry_run_estimate_grows_with_the_event_count():
    sciglass_opt.init("slurm", "slurm.toml")
    small_estimate = sciglass_opt.dry_run("slurm.toml", None, ["evaluator.pions=100000"])
    large_estimate = sciglass_opt.dry_run("slurm.toml", None, ["evaluator.pions=1000000"])
    assert 8 < large_estimate.cpu_hours / small_estimate.cpu_hours < 10


def test_dry_run_estimate_uses_the_durations_of_the_campaigns_trials(campaign_file):
    assert sciglass_opt.dry_run(campaign_file, "output").cpu_hours is None
    sciglass_opt.run(campaign_file, "output", ["budget.trials=4", "cluster.kind=in-process", "report.enabled=false"])
    estimate = sciglass_opt.dry_run(campaign_file, "output", ["budget.trials=404"])
    assert estimate.job_script is None
    assert estimate.trials == 400
    assert estimate.cpu_hours == pytest.approx(100 * sciglass_opt.trials("output").worker_seconds.sum() / 3600)
    assert sciglass_opt.dry_run(campaign_file, "output", ["budget.events=200"]).trials == 6
