"""Do a study's jobs: a bounded number at once, parents before their branches, and none twice."""

from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal

from atomcore.studies.jobs import Job
from atomcore.studies.local import Launcher


@dataclass(frozen=True)
class Status:
    state: Literal["waiting", "running", "paused", "done", "failed"]
    detail: str = ""


def do_jobs(
    jobs: Iterable[Job], launcher: Launcher, tell: Callable[[Job, Status], None], failed: Mapping[Path, str]
) -> dict[Path, str]:
    """Returns why each job that failed did so, by its folder, `failed` among them. Parents must come first."""
    distinct = {job.folder: job for job in jobs}
    futures: dict[Path | None, Future[str | None]] = {}

    def report(job: Job, step: int, steps: int) -> None:
        tell(job, Status("running", f"{step / max(step, steps):.0%}"))

    def do(job: Job) -> str | None:
        failure = failed.get(job.folder)
        if not failure and job.measured() is None:
            if job.parent in futures and futures[job.parent].result():
                failure = "the run that it branches from failed"
            else:
                tell(job, Status("running"))
                failure = launcher.do(job, partial(report, job))
        tell(job, Status("failed", failure) if failure else Status("done" if job.until == 1 else "paused"))
        return failure

    threads = max((job.recipe["train"]["threads"] for job in distinct.values()), default=1)
    with ThreadPoolExecutor(launcher.width(threads)) as pool:
        try:
            # Branches go last, so that they seldom hold a place in the pool only to wait.
            for job in sorted(distinct.values(), key=lambda job: job.parent in distinct):
                futures[job.folder] = pool.submit(do, job)
            return dict(failed) | {folder: failure for folder in distinct if (failure := futures[folder].result())}
        except BaseException:
            pool.shutdown(wait=False, cancel_futures=True)
            launcher.close()
            raise
