import os
import subprocess
from pathlib import Path

import pytest
from support import SMALL, run, write

import atomcore

pytestmark = pytest.mark.skipif("ATOMCORE_TEST_SLURM" not in os.environ, reason="needs scripts/with_slurm.sh")

DAWDLES = """
import pathlib, time
from atomcore import Lever, hook

class Dawdles(Lever):
    @hook
    def observe(self, folder):
        time.sleep(0.5 * (folder.parent.parent.parent / "slow").exists())
"""


@pytest.mark.parametrize(
    "ending",
    ["scancel {}", pytest.param("scontrol update JobId={} TimeLimit=0:01", marks=pytest.mark.slow)],
    ids=["cancelled", "out of time"],
)
def test_a_job_that_slurm_ends_shows_as_failed_and_resumes(ending):
    sizes = SMALL | {"train.steps": 300, "train.log_every": 1}
    study = {"seeds": 1, "arms": {"control": {"train": {"lr": 0}}, "ended": {"levers": {"dawdles": True}}}}
    options = {"out": "study", "launcher": "slurm", "plugins": [write("dawdles.py", DAWDLES)]}
    ended = []

    def end(arm, seed, status):
        if arm == "ended" and status.state == "running" and status.detail and not ended:
            number = next(Path("study/slurm").glob("ended*/job-id")).read_text()
            ended.append(subprocess.run(ending.format(number).split(), check=True))

    slow = write("slow", "")
    first = atomcore.compare(study, sizes, watch=end, **options)
    assert [arm.status for arm in first.arms] == ["done", "failed"] and "cancelled" in first.arms[1].failures[0]
    slow.unlink()
    second = atomcore.compare(study, sizes, **options)
    folder = atomcore.runs.folder.RunFolder(Path("study", second.arms[1].runs[0]))
    assert second.ok and second.rows[1].mean == run("control", sizes).val_ce
    assert 0 < folder.record().resumptions[0].step < 300 and not list(Path("study").rglob("*.pkl"))
