#!/usr/bin/env bash
# Starts a one-node Slurm on loopback, runs a study through it and locally, compares the tables,
# and stops Slurm again. With no argument it runs both papers.
#
#   apt-get install slurmctld slurmd slurm-client munge
#   sudo tests/cluster/one_node_slurm.sh [STUDY.yaml]
set -euo pipefail
root=$(cd "$(dirname "$0")/../.." && pwd)
# The executor plugin drops SLURM_CONF, so the file must be at Slurm's default path.
conf=/etc/slurm/slurm.conf
node=$(hostname -s)
mhlab=("$root/run" mhlab)
if command -v mhlab >/dev/null; then mhlab=(mhlab); fi

fail() {
    echo "$1" >&2
    exit 2
}
[[ $EUID -eq 0 ]] || fail "Slurm's daemons need root."
[[ ! -e $conf ]] || fail "$conf exists. This script is for a machine with no Slurm of its own."
[[ $(getent ahostsv4 "$node") == 127.* ]] || fail "$node must resolve to a loopback address."
command -v slurmctld slurmd munged >/dev/null || fail "Install Slurm first: see the top of $0."

work=$(mktemp -d)
daemons=()
stop() {
    scancel --user root 2>/dev/null || true
    kill "${daemons[@]}" 2>/dev/null || true
    wait
    rm -rf "$conf" "$work"
}
trap stop EXIT
chmod 755 "$work"
mkdir "$work/state" "$work/spool"

cat >"$conf" <<CONF
ClusterName=mhlab
SlurmctldHost=$node
CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
SlurmUser=root
AuthInfo=socket=$work/munge.socket
StateSaveLocation=$work/state
SlurmdSpoolDir=$work/spool
SlurmctldPidFile=$work/slurmctld.pid
SlurmdPidFile=$work/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
SchedulerParameters=batch_sched_delay=0
SlurmdParameters=config_overrides
MinJobAge=3600
NodeName=$node CPUs=4 RealMemory=8000
PartitionName=named Nodes=ALL State=UP
CONF

mungekey --create --keyfile "$work/munge.key"
munged --foreground --force --key-file "$work/munge.key" --socket "$work/munge.socket" \
    --pid-file "$work/munge.pid" --seed-file "$work/munge.seed" 2>"$work/munge.log" &
daemons+=($!)
sleep 1
for daemon in slurmctld slurmd; do
    "$daemon" -D >"$work/$daemon.log" 2>&1 &
    daemons+=($!)
done
for _ in {1..30}; do
    [[ $(sinfo --noheader --format %T 2>/dev/null) == idle ]] && break
    sleep 1
done
[[ $(sinfo --noheader --format %T) == idle ]] || fail "Slurm did not start: $(tail "$work"/*.log)"

"${mhlab[@]}" run "$@" --out "$work/local"
# There is no default partition, so sbatch fails unless the name reaches it.
# This Slurm keeps no accounts, so the plugin must ask squeue.
timeout 3600 "${mhlab[@]}" run "$@" --out "$work/cluster" --slurm \
    --default-resources slurm_partition=named \
    --slurm-status-command squeue --slurm-no-account \
    --slurm-init-seconds-before-status-checks 2 --seconds-between-status-checks 2 \
    --config seeds_per_job="${SEEDS_PER_JOB:-600}"

diff -r "$work/local/tables" "$work/cluster/tables"
echo "Identical tables, from $(squeue --noheader --states COMPLETED --partition named | wc -l) Slurm jobs."
