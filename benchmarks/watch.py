"""Runs a command while sampling its private memory and open files. Linux only."""

import os
import re
import resource
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil


class Sample(NamedTuple):
    memory: int
    open_files: int


class Watched(NamedTuple):
    seconds: float
    samples: list[Sample]
    stdout: str

    @property
    def peak(self) -> int:
        return max(sample.memory for sample in self.samples)

    def __str__(self) -> str:
        return f"{self.seconds:7.1f} s {self.peak / 1e9:6.2f} GB"


def _sample(parent: psutil.Process) -> Sample:
    """RssAnon + RssShmem over a process tree: what the kernel cannot drop and read again."""
    memory = open_files = 0
    for process in [parent, *parent.children(recursive=True)]:
        status = Path(f"/proc/{process.pid}/status").read_text()
        memory += 1024 * sum(map(int, re.findall(r"Rss(?:Anon|Shmem):\s+(\d+)", status)))
        open_files += process.num_fds()
    return Sample(memory, open_files)


def watch(
    *arguments: object, data_limit: int = resource.RLIM_INFINITY, cgroup: Path | None = None
) -> Watched:
    """Run Python with `arguments` under `ulimit -d`, and in `cgroup` if one is given."""

    def limit() -> None:
        resource.setrlimit(resource.RLIMIT_DATA, (data_limit, data_limit))
        if cgroup:
            (cgroup / "cgroup.procs").write_text(str(os.getpid()))

    samples, started = [], time.perf_counter()
    with psutil.Popen(
        [sys.executable, *map(str, arguments)],
        stdout=subprocess.PIPE,
        text=True,
        preexec_fn=limit,
    ) as process:
        while process.poll() is None:
            with suppress(psutil.Error, OSError):
                samples.append(_sample(process))
            time.sleep(0.05)
        if process.returncode:
            raise SystemExit(f"{arguments} failed with code {process.returncode}")
        return Watched(time.perf_counter() - started, samples, process.stdout.read())
