"""Do jobs on a Slurm cluster, through submitit. The study's folder must be one that the nodes share."""

import shutil
import signal
import subprocess
import threading
from collections.abc import Mapping
from pathlib import Path

from atomcore.errors import InputError, Interrupted, RunError, describe
from atomcore.files import write_atomically
from atomcore.runs.folder import RunFolder
from atomcore.studies.jobs import Job
from atomcore.studies.local import Report

MINUTES = 240
"""The time limit of a job. submitit's own is five minutes."""


class Slurm:
    def __init__(self, jobs: int | None, options: Mapping[str, str]) -> None:
        try:
            import submitit
        except ImportError:
            raise InputError("--launcher slurm needs an extra. Run: pip install submitit") from None
        if not shutil.which("sbatch"):
            raise InputError("--launcher slurm needs Slurm, and sbatch is not on the PATH")
        self._submitit, self._jobs, self._options = submitit, jobs, dict(options)
        self._queued: set[str] = set()
        self._closed = threading.Event()

    def width(self, threads: int) -> int:
        return self._jobs or 32

    def do(self, job: Job, report: Report) -> str | None:
        """submitit would wait for ever on a killed job without accounting, so this watches `squeue` and the folder."""
        # Its files hold pickles, so they stay out of the run's folder, which people share.
        desk = job.folder.parent.parent / "slurm" / job.folder.name
        ticket, failure = desk / "job-id", desk / "failure"
        if not (
            ticket.is_file() and _in_queue(ticket.read_text(), job)
        ):  # a study that was killed leaves its jobs running
            failure.unlink(missing_ok=True)
            try:
                write_atomically(ticket, self._submit(job, desk, failure).encode())
            except (self._submitit.core.utils.FailedJobError, RunError) as error:
                return f"sbatch refused it: {error}"
        number = ticket.read_text()
        self._queued.add(number)
        while _in_queue(number, job) and not self._closed.wait(1):
            if rows := RunFolder(job.folder).metrics():
                report(rows[-1]["step"], job.recipe["train"]["steps"])
        self._queued.discard(number)
        for pickle in desk.glob("*.pkl"):
            pickle.unlink(missing_ok=True)
        if job.measured():
            return None
        ended = f"Slurm job {number} was cancelled, ran out of time or died. Its logs are in {desk}"
        return failure.read_text("utf-8") if failure.is_file() else ended

    def _submit(self, job: Job, desk: Path, failure: Path) -> str:
        train, options = job.recipe["train"], dict(self._options)
        executor = self._submitit.AutoExecutor(desk, cluster="slurm", slurm_max_num_timeout=0)
        executor.update_parameters(
            name=job.folder.name,
            cpus_per_task=train["threads"],
            slurm_time=options.pop("time", MINUTES),
            slurm_additional_parameters=({} if train["device"] == "cpu" else {"gpus_per_node": 1}) | options,
        )
        return executor.submit(_in_job, job, failure).job_id

    def close(self) -> None:
        if self._queued:
            subprocess.run(["scancel", *self._queued], capture_output=True)
        self._closed.set()


def _in_queue(number: str, job: Job) -> bool:
    """Only Slurm's own word ends the wait: a controller that does not answer may still be running the job."""
    done = subprocess.run(["squeue", "--noheader", "--format=%j", "--jobs", number], capture_output=True, text=True)
    return job.folder.name in done.stdout if done.returncode == 0 else "Invalid job id" not in done.stderr


def _in_job(job: Job, failure: Path) -> None:
    # submitit ignores SIGTERM, and on SIGUSR2 gives up before the time is out. On SIGTERM, a run saves and stops.
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    signal.signal(signal.SIGUSR2, signal.SIG_IGN)
    try:
        job.do(lambda update: None)
    except Exception as error:
        stopped = "Slurm cancelled it, or its time ran out" if isinstance(error, Interrupted) else describe(error)
        write_atomically(failure, stopped.encode(errors="backslashreplace"))
