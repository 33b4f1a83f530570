import subprocess
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sciglass_opt.cluster import ClusterSettings, SlurmJobContext, render_job_script


def render_script(**table):
    settings = ClusterSettings.parse_table({"kind": "SLURM", **table}, "test")
    return render_job_script(settings, SlurmJobContext(Path("/campaign"), "name"))


def test_render_job_script_contains_each_setting():
    *lines, worker_command = render_script(
        partition="a,b",
        account=1234,
        cores=4,
        memory="7.5 gb",
        walltime="1-02:00:00",
        prologue="module load a\nmodule load b",
        directives=["#SBATCH --qos=long"],
        interface="ib0",
    ).splitlines()
    for directive in ("-p a,b", "-A 1234", "--cpus-per-task=4", "--mem=7680M", "-t 1-02:00:00", "--qos=long"):
        assert f"#SBATCH {directive}" in lines
    assert "module load a" in lines
    assert "module load b" in lines
    assert f"export SCIGLASS_OPT_DEADLINE=$(($(date +%s) + {26 * 3600 - 120}))" in lines
    for option in ("--nworkers 4", "--nthreads 1", "--interface ib0", "--protocol tls"):
        assert option in worker_command


@pytest.mark.parametrize(
    ("table", "expected_options"),
    [
        ({}, ["--mem=2048M"]),
        ({"memory": "None"}, []),
        ({"directives": ["--mem-per-cpu=2G"]}, ["--mem-per-cpu=2G"]),
        ({"memory": "16GB", "directives": ["--qos=a --mem-per-gpu 2G"]}, ["--mem-per-gpu"]),
        ({"directives": ["--mem=0"]}, ["--mem=0"]),
        ({"directives": ["--mem-bind=local"]}, ["--mem=2048M", "--mem-bind=local"]),
    ],
)
def test_render_job_script_has_at_most_one_memory_request(table, expected_options):
    header = " ".join(line for line in render_script(**table).splitlines() if line.startswith("#SBATCH"))
    assert [option for option in header.split() if option.startswith("--mem")] == expected_options


@given(st.text("ab '\"`;\\*(){}#!é\n", min_size=1).map(lambda text: f"/{text}$(false)/"))
def test_render_job_script_expands_only_the_variables_of_the_scratch_path(literal_prefix):
    script = render_script(scratch=f"{literal_prefix}$NODE/${{NODE}}x")
    quoted_path = script.partition("\nscratch=")[2].partition("\nmkdir -p")[0]
    command = f'NODE="n 1"; scratch={quoted_path}; printf %s "$scratch"'
    assert subprocess.check_output(["bash", "-c", command], text=True) == f"{literal_prefix}n 1/n 1x"
