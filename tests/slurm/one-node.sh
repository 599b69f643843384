#!/bin/bash
# Runs a command against a private one-node Slurm that listens on loopback only.
# It needs root, Debian's slurm-wlm and munge, and a host name that resolves to loopback.
set -euo pipefail
run_dir=$(mktemp -d)
node=$(hostname -s)
export SLURM_CONF=$run_dir/slurm.conf
chmod a+rx "$run_dir"
install -d -o munge "$run_dir/munge"

printf '%s\n' >"$SLURM_CONF" \
  ClusterName=test SlurmUser=root "SlurmctldHost=$node(127.0.0.1)" CommunicationParameters=NoCtldInAddrAny,NoInAddrAny \
  "AuthInfo=socket=$run_dir/munge/socket" "StateSaveLocation=$run_dir" "SlurmdSpoolDir=$run_dir" \
  "SlurmctldPidFile=$run_dir/controller.pid" "SlurmdPidFile=$run_dir/node.pid" \
  ProctrackType=proctrack/linuxproc MpiDefault=none SelectType=select/cons_tres SelectTypeParameters=CR_CPU \
  SchedulerParameters=batch_sched_delay=0,sched_interval=1 \
  "NodeName=$node NodeAddr=127.0.0.1 CPUs=$(nproc)" "PartitionName=all Nodes=$node Default=YES"

trap 'kill $(jobs -p); wait; rm -rf "$run_dir"' EXIT
setpriv --reuid munge --regid munge --init-groups \
  munged --foreground --socket "$run_dir/munge/socket" --pid-file "$run_dir/munge/pid" 2>"$run_dir/munge.log" &
for _ in {1..50}; do [[ -S $run_dir/munge/socket ]] || sleep 0.1; done
slurmctld -D 2>"$run_dir/controller.log" &
slurmd -D 2>"$run_dir/node.log" &
until [[ $(sinfo --noheader --format %t) == idle ]]; do
  [[ $SECONDS -lt 60 ]] || { tail "$run_dir"/*.log; exit 1; }
  sleep 0.5
done
"$@"
