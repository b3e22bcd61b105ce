"""A worker process: a job on each line of its input, and on each line of its output a job's progress or its end."""

import json
import os
import queue
import signal
import threading
import time

from atomcore.errors import Interrupted, describe
from atomcore.runs.loop import Update
from atomcore.studies.jobs import Job
from atomcore.training.trainer import import_optimizers


def work() -> None:
    # Levers may print, from Python or from C, so the pipe moves out of standard output's way.
    pipe, jobs = os.fdopen(os.dup(1), "w", encoding="utf-8"), queue.Queue[str]()
    os.dup2(2, 1)
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    def listen() -> None:
        with open(0, encoding="utf-8") as lines:
            for line in lines:
                jobs.put(line)
        os._exit(1)  # the study was killed, and when it starts again it must find this run unlocked

    threading.Thread(target=listen, daemon=True).start()

    import_optimizers()
    reported = 0.0

    def watch(update: Update) -> None:
        nonlocal reported
        if time.monotonic() > reported + 0.25:
            reported = time.monotonic()
            print(json.dumps([update.step, update.steps]), file=pipe, flush=True)

    while (job := jobs.get()).strip():
        failure = None
        try:
            Job.model_validate_json(job).do(watch)
        except Interrupted:
            return
        except (Exception, SystemExit) as error:
            failure = describe(error)
        print(json.dumps(failure), file=pipe, flush=True)


if __name__ == "__main__":
    work()
