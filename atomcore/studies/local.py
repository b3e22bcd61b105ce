"""Do jobs on this machine, in worker processes that each take one job after another.

A worker pays for importing torch once, and a run that crashes its process takes no other with it.
"""

import json
import os
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Protocol

import psutil

from atomcore.studies.jobs import Job

Report = Callable[[int, int], None]
"""Is told a job's step, and how many it has in all."""


class Launcher(Protocol):
    def width(self, threads: int) -> int:
        """How many jobs of so many threads to do at once."""

    def do(self, job: Job, report: Report) -> str | None:
        """Do a job and wait for it. Returns why it failed, if it did."""

    def close(self) -> None:
        """Ask what is running to save and stop."""


class Local:
    def __init__(self, jobs: int | None) -> None:
        self._jobs, self._closed = jobs, False
        self._workers: list[subprocess.Popen[str]] = []
        self._idle = [self._start()]  # it imports while the study is being validated

    def width(self, threads: int) -> int:
        process = psutil.Process()
        cores = len(process.cpu_affinity()) if hasattr(process, "cpu_affinity") else os.cpu_count() or 1
        return max(1, min(self._jobs or cores, cores // threads))

    def _start(self) -> "subprocess.Popen[str]":
        pipe = subprocess.PIPE
        self._workers.append(
            subprocess.Popen(
                [sys.executable, "-P", "-m", "atomcore.studies.worker"], stdin=pipe, stdout=pipe, encoding="utf-8"
            )
        )
        return self._workers[-1]

    def do(self, job: Job, report: Report) -> str | None:
        if self._closed:
            return "the study stopped"
        try:
            worker = self._idle.pop()
        except IndexError:
            worker = self._start()
        assert worker.stdin and worker.stdout
        with suppress(BrokenPipeError):
            print(job.model_dump_json(), file=worker.stdin, flush=True)
        for message in map(json.loads, worker.stdout):
            if isinstance(message, list):
                report(*message)
            else:
                self._idle.append(worker)
                return message
        return f"its process died with status {worker.wait()}"

    def close(self) -> None:
        self._closed = True
        for worker in self._workers:
            worker.terminate()
            with suppress(OSError):  # a run on its last step outlives the signal, and then reads this
                print(file=worker.stdin, flush=True)
        for worker in self._workers:
            with suppress(subprocess.TimeoutExpired):
                worker.wait(30)
            worker.kill()
