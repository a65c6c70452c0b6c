#!/usr/bin/env bash
# Trains, embeds and evaluates, and requeues itself when time runs out or the job is pre-empted.
# Submit from the repository's root, after `make install`:
#   sbatch --nodes 2 --gpus-per-node 4 launch/slurm.sbatch /shared/graph /shared/run [--set ...]
#SBATCH --job-name=signa-scale
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=16
#SBATCH --requeue
#SBATCH --open-mode=append
#SBATCH --signal=B:USR1@120
set -euo pipefail
graph="${1:?a graph store or a data set}" run="${2:?the run folder}"
shift 2

HEAD="$(scontrol show hostnames "$SLURM_JOB_NODELIST" | sed -n 1p):$((20000 + SLURM_JOB_ID % 10000))"
export HEAD NODES="$SLURM_NNODES" JOB_ID="$SLURM_JOB_ID" RESTARTS="${RESTARTS:-2}"
export PATH="$PWD/.venv/bin:$PATH"

# Requeueing sends the job SIGTERM, on which training writes a checkpoint; --resume does the rest.
trap 'scontrol requeue "$SLURM_JOB_ID"; wait; exit' USR1

# In the background, because bash runs a trap only between foreground commands.
# Since SLURM 22.05, srun may not inherit sbatch's --cpus-per-task, and then takes one CPU.
step() {
    srun --kill-on-bad-exit=1 ${SLURM_CPUS_PER_TASK:+"--cpus-per-task=$SLURM_CPUS_PER_TASK"} "$@" &
    wait $!
}

step launch/many-nodes.sh train "$graph" -o "$run" "$@"
step launch/many-nodes.sh embed "$run"
step --nodes=1 --ntasks=1 signa-scale evaluate "$run"
