"""Giving each of torchrun's ranks its share of the machine's cores."""

import os


def share_cores_among_ranks() -> None:
    """Replace the OMP_NUM_THREADS=1 that torchrun sets when the user has chosen no number.

    It must run before torch is imported, because torch reads the variable only then.
    """
    ranks = int(os.environ.get("LOCAL_WORLD_SIZE", "1"))
    if ranks == 1 or os.environ.get("OMP_NUM_THREADS") != "1":
        return
    import joblib
    import psutil

    # The parent is torchrun. This is the environment that it was started with.
    if "OMP_NUM_THREADS" in psutil.Process(os.getppid()).environ():
        return
    # joblib counts only what the job's affinity and a container's quota allow.
    cores = joblib.cpu_count(only_physical_cores=True)
    granted = int(os.environ.get("SLURM_CPUS_PER_TASK", cores))
    os.environ["OMP_NUM_THREADS"] = str(max(1, min(cores, granted) // ranks))
