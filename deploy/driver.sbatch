#!/usr/bin/env bash
# Runs a campaign's driver as a batch job, which stops before its walltime and requeues itself until the campaign ends.
# With sciglass-opt on your PATH, and after `sciglass-opt setup` on a node with internet access:
#
#   sbatch [--partition=... --account=...] deploy/driver.sbatch FILE --dir DIR [--set KEY=VALUE ...]
#
# The sbatch options apply only to the driver's job. On a cluster that rejects --mem, delete its line below.
#
#SBATCH --job-name=sciglass-driver
#SBATCH --cpus-per-task=2
#SBATCH --mem=8G
#SBATCH --time=24:00:00
#SBATCH --signal=B:USR1@180
#SBATCH --requeue
#SBATCH --open-mode=append

sciglass-opt run "$@" &
driver_pid=$!
trap 'is_walltime_near=1; kill -TERM "$driver_pid"' USR1
# An exported SBATCH_SIGNAL replaces the --signal line above, so the script sends that signal itself.
if [[ -n ${SBATCH_SIGNAL:-} && -n ${SLURM_JOB_END_TIME:-} ]]; then
    (
        while (($(date +%s) < SLURM_JOB_END_TIME - 180)); do
            sleep 5
            kill -0 $$ 2>/dev/null || exit
        done
        kill -USR1 $$
    ) &
fi
# A trap ends the first wait at once, while the driver is still cancelling its jobs.
wait "$driver_pid"
exit_code=$?
if [[ -n ${is_walltime_near:-} ]]; then
    trap '' USR1
    wait "$driver_pid"
    exit_code=$?
    # These exit codes mean that the driver was interrupted, so the campaign is unfinished.
    if ((exit_code == 130 || exit_code == 143)); then
        for delay_s in 0 5 15 30; do
            sleep "$delay_s"
            # An exported SBATCH_NO_REQUEUE overrides the --requeue line above.
            scontrol update JobId="$SLURM_JOB_ID" Requeue=1
            scontrol requeue "$SLURM_JOB_ID" && break
        done
    fi
fi
exit "$exit_code"
