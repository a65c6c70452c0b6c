"""Run each from the repository root: `python -m benchmarks.NAME`."""

import os

# Our commands ask torch for huge pages, so the baselines get them too. This must come before PyG is
# imported, which makes torch's first allocation.
os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
