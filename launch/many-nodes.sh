#!/usr/bin/env bash
# Run the same command on each machine. HEAD is one of them, by a name that all can reach:
#   NODES=2 GPUS=4 HEAD=node0:29400 launch/many-nodes.sh train /shared/graph -o /shared/run
set -euo pipefail
source "$(dirname "$0")/common.sh"
launch --nnodes "${NODES:?the number of machines}" --rdzv-backend c10d \
    --rdzv-endpoint "${HEAD:?host:port of the first machine}" --rdzv-id "${JOB_ID:-signa}" -- "$@"
