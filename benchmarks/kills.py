"""Kills training with SIGKILL at random moments, resumes, and compares with an unbroken run."""

import argparse
import json
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import torch

import signa_scale as signa

SETTINGS = ["model.dim=32", "train.batch_size=64", "sampler.negatives=128"]
# So frequent that most kills land in or near the writing of one.
SETTINGS += ["train.checkpoint_every=3"]


def _logged(run: signa.Run) -> list[tuple[int, float]]:
    lines = map(json.loads, run.metrics_file.read_text().splitlines())
    return [(line["step"], line["loss"]) for line in lines]


def _steps_logged(run: signa.Run) -> int:
    return run.metrics_file.read_bytes().count(b"\n") if run.metrics_file.exists() else 0


def survives(folder: Path, kills: int, steps: int, encoder: str = "mlp") -> list[str]:
    """What differs from an unbroken run after `kills` kills: nothing, if all is well."""
    graph = signa.generate(folder / "graph", nodes=1009, edges=8000, features=16)
    settings = [*SETTINGS, f"train.steps={steps}", f"model.encoder={encoder}"]
    command = [sys.executable, "-m", "signa_scale", "train", str(graph.path), "--resume"]
    command += [*(f"--set={setting}" for setting in settings), "-o"]
    clean, killed, rng = signa.Run(folder / "clean"), signa.Run(folder / "killed"), random.Random(0)
    started = time.perf_counter()
    subprocess.run([*command, clean], check=True, capture_output=True)
    start_up = time.perf_counter() - started - clean.state().seconds
    problems = []
    for kill in range(kills):
        target = _steps_logged(killed) + rng.randint(1, steps // (kills + 1))
        with subprocess.Popen([*command, killed], stderr=subprocess.DEVNULL) as job:
            if kill % 5 == 1:
                time.sleep(rng.uniform(0.5, 0.9) * start_up)
            else:
                while job.poll() is None and _steps_logged(killed) < target:
                    time.sleep(0.002)
                time.sleep(rng.uniform(0, 0.02))
            job.kill()
        if job.returncode != -9:
            problems.append(f"attempt {kill} ended by itself with code {job.returncode}")
    subprocess.run([*command, killed], check=True, capture_output=True)
    ours = killed.tensors()
    problems += [
        name for name, value in clean.tensors().items() if not torch.equal(value, ours[name])
    ]
    return problems + ["metrics.jsonl"] * (_logged(killed) != _logged(clean))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--encoder", choices=["mlp", "gconv"], default="mlp")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        problems = survives(Path(folder), arguments.kills, 60 * arguments.kills, arguments.encoder)
    print(
        f"{arguments.kills} kills: {problems or 'weights, optimiser state and log are identical'}"
    )
    sys.exit(bool(problems))


if __name__ == "__main__":
    main()
