# shellcheck shell=bash

# The CPUs that this job may use here: its affinity, within SLURM's grant and a container's quota.
usable_cpus() {
    local cpus quota=max period limit="${CGROUP:-/sys/fs/cgroup}/cpu.max"
    cpus="$(nproc)"
    if [ "${SLURM_CPUS_PER_TASK:-$cpus}" -lt "$cpus" ]; then
        cpus="$SLURM_CPUS_PER_TASK"
    fi
    if [ -r "$limit" ]; then
        read -r quota period < "$limit"
    fi
    if [ "$quota" != max ] && ((quota / period < cpus)); then
        cpus=$((quota / period))
    fi
    echo "$cpus"
}

# Left alone, torchrun gives each rank one thread, however many CPUs there are.
threads_per_rank() {
    local ranks="${GPUS:-gpu}" cpus
    if [[ ! "$ranks" =~ ^[1-9][0-9]*$ ]]; then
        # If torch cannot count the devices, torchrun itself says why in a moment.
        ranks="$(python3 -c 'import sys, torch.distributed.run as torchrun
print(torchrun.determine_local_world_size(sys.argv[1]))' "$ranks" 2> /dev/null)" || ranks=1
    fi
    cpus="$(usable_cpus)"
    echo $((ranks > 0 && cpus > ranks ? cpus / ranks : 1))
}

# launch TORCHRUN_OPTION... -- VERB ARGUMENT...
# GPUS is the number of processes on each machine. RESTARTS is how often a failed job is retried.
launch() {
    local options=() restarts="${RESTARTS:-0}"
    while [ "$1" != -- ]; do
        options+=("$1")
        shift
    done
    shift
    if [[ " $* " == *" --overwrite "* ]]; then
        # A restart would overwrite its own checkpoint.
        restarts=0
    elif [ "${1:-}" = train ]; then
        set -- "$@" --resume
    fi
    export OMP_NUM_THREADS="${OMP_NUM_THREADS:-$(threads_per_rank)}"
    exec torchrun "${options[@]}" --nproc-per-node "${GPUS:-gpu}" --max-restarts "$restarts" \
        -m signa_scale -- "$@"
}
