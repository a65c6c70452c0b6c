# shellcheck shell=bash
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
        # Only someone who asks to resume expects the run's saved settings to be kept.
        [[ " $* " == *" --resume "* ]] || set -- train --resume --no-keep-settings "${@:2}"
    fi
    exec torchrun "${options[@]}" --nproc-per-node "${GPUS:-gpu}" --max-restarts "$restarts" \
        -m signa_scale -- "$@"
}
