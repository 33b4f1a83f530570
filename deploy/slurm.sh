#!/usr/bin/env bash
# Starts or stops a single-node SLURM cluster on this machine, for trying campaigns.
# It requires Debian's slurm-wlm and munge, but no root privileges.
#
#   eval "$(deploy/slurm.sh start DIR)"    # exports the SLURM_CONF that directs sbatch and squeue to it
#   deploy/slurm.sh stop DIR
#
# The cluster has its own munge key, in a directory that only you can read, so it accepts no other user's jobs.
# SLURM listens on the address of the host's name. The node declares 16 cores and 64 GB, whatever the machine has.
set -euo pipefail
if [[ $# -ne 2 || ! $1 =~ ^(start|stop)$ ]]; then
    echo "usage: $0 start|stop DIR" >&2
    exit 2
fi
state_directory=$(realpath -m "$2")
export SLURM_CONF=$state_directory/slurm.conf PATH=$PATH:/usr/sbin

# Repeats the command in its arguments until that succeeds, or fails after 20 s.
wait_until() {
    for _ in {1..100}; do
        "$@" && return
        sleep 0.2
    done
    return 1
}
is_node_idle() { [[ $(sinfo --noheader --format=%T) == idle ]]; }
is_queue_empty() { [[ -z $(squeue --noheader) ]]; }
has_process_exited() { [[ ! -e /proc/$1/cwd ]]; }

stop_cluster() {
    if [[ -s $state_directory/slurmctld.pid ]]; then
        scancel --user="$(id -u)" && wait_until is_queue_empty || true
    fi
    for daemon in slurmd slurmctld munged; do
        pid=$(cat "$state_directory/$daemon.pid" 2>/dev/null) || continue
        if [[ $(cat "/proc/$pid/comm" 2>/dev/null) == "$daemon" ]]; then
            kill "$pid"
            wait_until has_process_exited "$pid"
        fi
        rm -f "$state_directory/$daemon.pid"
    done
}

start_cluster() {
    if [[ ! $state_directory =~ ^[[:alnum:]/._-]{1,90}$ ]]; then
        echo "DIR must be a path of at most 90 letters, digits and ./_- for SLURM and munge, not $state_directory" >&2
        exit 2
    fi
    stop_cluster
    install -d -m 700 "$state_directory" "$state_directory/state" "$state_directory/spool"
    (umask 077 && head -c 128 /dev/urandom >"$state_directory/munge.key")
    read -r controller_port node_port < <(python3 -c '
import socket
print(*(probe.getsockname()[1] for probe in [socket.create_server(("127.0.0.1", 0)) for _ in range(2)]))')
    host=$(hostname -s)
    cat >"$SLURM_CONF" <<CONF
ClusterName=private
SlurmctldHost=$host
SlurmctldPort=$controller_port
SlurmdPort=$node_port
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=$(id -un)
SlurmdUser=$(id -un)
AuthInfo=socket=$state_directory/munge.socket,cred_expire=10
StateSaveLocation=$state_directory/state
SlurmdSpoolDir=$state_directory/spool
SlurmctldPidFile=$state_directory/slurmctld.pid
SlurmdPidFile=$state_directory/slurmd.pid
SlurmctldLogFile=$state_directory/slurmctld.log
SlurmdLogFile=$state_directory/slurmd.log
MailProg=/bin/true
MpiDefault=none
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
DefMemPerCPU=1000
SchedulerParameters=batch_sched_delay=0,sched_interval=1
SlurmdParameters=config_overrides
ReturnToService=2
KillWait=5
NodeName=$host CPUs=16 RealMemory=65536
PartitionName=main Nodes=ALL Default=YES MaxTime=1-00:00:00 State=UP
CONF
    trap 'echo "SLURM did not start; see the logs in $state_directory" >&2; stop_cluster' EXIT
    # Without --force, munged requires a socket that every user can access.
    munged --force --key-file="$state_directory/munge.key" --socket="$state_directory/munge.socket" \
        --pid-file="$state_directory/munged.pid" --seed-file="$state_directory/munge.seed" \
        --log-file="$state_directory/munged.log" 2>/dev/null
    slurmctld -c
    slurmd -c
    wait_until is_node_idle
    trap - EXIT
    echo "export SLURM_CONF=$SLURM_CONF"
}

"$1_cluster"
