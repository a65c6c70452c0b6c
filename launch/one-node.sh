#!/usr/bin/env bash
# One process for each GPU of this machine:
#   GPUS=4 launch/one-node.sh train flickr -o runs/flickr
#   GPUS=4 launch/one-node.sh embed runs/flickr
set -euo pipefail
source "$(dirname "$0")/common.sh"
launch --standalone -- "$@"
