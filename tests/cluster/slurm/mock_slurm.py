"""Mock sbatch, squeue and scancel, selected by the second argument. They run no job, and keep their state in files.

`behavior.json` configures them. `jobs/ID` holds a job's state and reason. `calls.jsonl` gets a line for each call.
"""

import json
import os
import sys
from pathlib import Path

FIRST_JOB_ID = 1500


def run_command(directory, command, arguments):
    behavior = json.loads((directory / "behavior.json").read_text())
    calls_path, job_paths = directory / "calls.jsonl", sorted((directory / "jobs").iterdir())
    call_index = [json.loads(line)["command"] for line in calls_path.read_text().splitlines()].count(command)
    variables = {name: value for name, value in os.environ.items() if name.startswith(("SBATCH_", "SLURM_CLUSTERS"))}
    # Each failure is [message, whether the command takes effect despite the error].
    failures = behavior.get(f"{command}_failures", [])
    error, takes_effect = failures[call_index] if call_index < len(failures) else ("", True)
    if behavior.get("memory_error") and any(argument.startswith("--mem") for argument in arguments):
        error, takes_effect = behavior["memory_error"], False

    print(behavior.get("banner", ""))
    if takes_effect and command == "sbatch":
        job_id = FIRST_JOB_ID + len(job_paths)
        states = behavior.get("job_states", ["PENDING Priority"])
        (directory / "jobs" / str(job_id)).write_text(states[min(len(job_paths), len(states) - 1)])
        print("" if error else behavior.get("job_id_format", "{}").format(job_id))
    elif takes_effect and command == "squeue":
        for path in job_paths:
            print(path.name, path.read_text())
    elif takes_effect:
        job_ids = [argument for argument in arguments if argument.isdigit()]
        for path in job_paths:
            if path.name in job_ids or not job_ids:
                path.write_text("CANCELLED None")
    with calls_path.open("a") as calls:
        print(json.dumps({"command": command, "arguments": arguments, "variables": variables}), file=calls)
    sys.exit(error or 0)


if __name__ == "__main__":
    run_command(Path(sys.argv[1]), sys.argv[2], sys.argv[3:])
