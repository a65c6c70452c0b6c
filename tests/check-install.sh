#!/usr/bin/env bash
# Installs the project into a new environment outside the checkout, and trains the demo there.
#   tests/check-install.sh wheel    from a wheel built here
#   tests/check-install.sh git      from this repository's last commit
set -euo pipefail
checkout="$(cd "$(dirname "$0")/.." && pwd)"
work="$(mktemp -d)"
trap 'rm -rf "$work"' EXIT

"${PYTHON:-python3}" -m venv "$work/env"
export PATH="$work/env/bin:$PATH" SIGNA_CACHE="$work/cache" CUDA_VISIBLE_DEVICES=
# shellcheck disable=SC2046
pip install --quiet --no-deps $(cd "$checkout" && python -m signa_scale.runtime.torch_build cpu)
cd "$work"
if [ "${1:-wheel}" = git ]; then
    pip install --quiet "git+file://$checkout"
else
    pip wheel --quiet --no-deps --wheel-dir dist "$checkout"
    pip install --quiet dist/*.whl
fi
signa-scale train demo -o run
signa-scale evaluate run
signa-scale report run
signa-scale train demo -o paper -c paper/flickr --set train.steps=1 --set train.batch_size=8 --set sampler.negatives=16
