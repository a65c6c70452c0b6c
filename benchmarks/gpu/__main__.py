"""The tests and benchmarks of a GPU, offline, as one JSON file. It needs no installation.

Data sets come from SIGNA_RAW. Generated graphs of their size stand in for absent ones, for timing
only. Every part runs in a process of its own, so a failure or an overrun loses only that part.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import torch

from benchmarks.gpu.bench import Bench
from benchmarks.gpu.measurements import MEASUREMENTS
from signa_scale.disk.records import write_json
from signa_scale.errors import SignaError
from signa_scale.runtime.process import Runtime

ROOT = Path(__file__).parents[2]


def run_part(command: list[str], device: str, deadline: float) -> dict[str, Any]:
    started, path = (
        time.monotonic(),
        [str(ROOT), *os.environ.get("PYTHONPATH", "").split(os.pathsep)],
    )
    environment = {"PYTHONPATH": os.pathsep.join(filter(None, path)), "SIGNA_TEST_DEVICE": device}
    try:
        done = subprocess.run(
            [sys.executable, "-m", *command],
            env=os.environ | environment | {"SIGNA_QUIET": "1"},
            capture_output=True,
            text=True,
            timeout=max(deadline - started, 0),
        )
    except subprocess.TimeoutExpired:
        return {"passed": False, "output": "Out of time: raise --minutes, or name this part alone."}
    result = {"passed": done.returncode == 0, "seconds": round(time.monotonic() - started, 1)}
    if done.returncode or command[0] == "pytest":
        return result | {"output": (done.stdout + done.stderr)[-8000:]}
    return result | json.loads(done.stdout.splitlines()[-1])


def check(arguments: argparse.Namespace, runtime: Runtime) -> bool:
    device, deadline = runtime.device, time.monotonic() + 60 * arguments.minutes
    results: dict[str, Any] = {
        "device": torch.cuda.get_device_name(device) if device.type == "cuda" else "cpu",
        "torch": torch.__version__,
        "precision": runtime.precision,
        "tiny": arguments.tiny,
        "parts": {},
    }
    for part in arguments.parts:
        command = ["benchmarks.gpu", "--measure", part, f"--device={arguments.device}"]
        command += ["--tiny"] * arguments.tiny
        if part == "tests":
            command = ["pytest", "--quiet", "--tb=short", str(ROOT / "tests/test_on_device.py")]
        results["parts"][part] = result = run_part(command, arguments.device, deadline)
        print(f"{part}: {'passed' if result['passed'] else 'FAILED'}", flush=True)
        if not result["passed"]:
            print(result["output"], file=sys.stderr)
        write_json(arguments.out, results)
    return all(result["passed"] for result in results["parts"].values())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    every = ["tests", *MEASUREMENTS]
    parser.add_argument("parts", nargs="*", default=every, help=f"default: {' '.join(every)}")
    parser.add_argument("--out", type=Path, default=Path("gpu-check.json"))
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--minutes", type=float, default=7.5)
    parser.add_argument("--tiny", action="store_true", help="try the logic; the times mean nothing")
    parser.add_argument("--measure", action="store_true", help="print one part's JSON, and stop")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(every):
        parser.error(f"there is no part named {min(unknown)}")
    try:
        runtime = Runtime.start(arguments.device, "auto")
    except SignaError as error:
        sys.exit(f"Error: {error} (Here: --device=cpu --tiny.)")
    if not arguments.measure:
        sys.exit(not check(arguments, runtime))
    with tempfile.TemporaryDirectory() as folder:
        print(
            json.dumps(
                MEASUREMENTS[arguments.parts[0]](Bench(runtime, Path(folder), arguments.tiny))
            )
        )


if __name__ == "__main__":
    main()
