"""Kill a run or a study at random moments until it ends, and hold it against one that was left alone.

python scripts/kill.py run 100
python scripts/kill.py study 20
"""

import json
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

RECIPE = {
    "extends": "control",
    "data": {"holdout": 0.02},
    "train": {"lanes": 4, "ticks": 16, "threads": 1, "save_every": 3, "log_every": 2, "eval_every": 20},
    "levers": {"last_atom": {"dropout": 0.2}},
}
STUDY = {"base": RECIPE, "seeds": 2, "arms": {"control": {}, "later": {"from": "control", "train": {"lr": 0.003}}}}


def command(kind: str, folder: Path, steps: int) -> list[str]:
    source = folder.with_suffix(".yaml")
    source.write_text(json.dumps(RECIPE if kind == "run" else STUDY))
    words = ["run" if kind == "run" else "compare", str(source), "--set", f"train.steps={steps}", "--out", str(folder)]
    return [
        sys.executable,
        "-m",
        "atomcore",
        *(["resume", str(folder)] if (folder / "run.json").exists() else words),
        "--json",
    ]


def outcome(kind: str, folder: Path, steps: int) -> Any:
    """The digest or the rows, and every row of metrics but for its time."""
    result = json.loads(subprocess.run(command(kind, folder, steps), capture_output=True, check=True).stdout)
    logs = [path.read_text().splitlines() for path in sorted(folder.rglob("metrics.jsonl"))]
    return result.get("digest") or result["rows"], [
        [json.loads(row) | {"train_seconds": 0} for row in log] for log in logs
    ]


def checkpoints(folder: Path) -> set[Path]:
    return {path for pattern in ("", "runs/*/") for path in folder.glob(f"{pattern}checkpoints/*.safetensors")}


def survives(kind: str, kills: int, seed: int = 0) -> bool:
    """Most kills come soon after a new checkpoint, among the steps and saves. One in ten comes during start-up."""
    draws, steps = random.Random(seed), (60 if kind == "run" else 20) * kills
    with tempfile.TemporaryDirectory() as work:
        folder = Path(work, "killed")
        for kill in range(kills):
            before = checkpoints(folder)
            with subprocess.Popen(
                command(kind, folder, steps), stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
            ) as process:
                early = draws.random() < 0.1
                while not early and process.poll() is None and checkpoints(folder) <= before:
                    time.sleep(0.01)
                time.sleep(draws.uniform(0, 4 if early else 0.15))
                if process.poll() is not None:
                    raise RuntimeError(f"it ended before kill {kill + 1}: {process.communicate()[1].decode()}")
                process.kill()
        return bool(outcome(kind, folder, steps) == outcome(kind, Path(work, "whole"), steps))


if __name__ == "__main__":
    same = survives(sys.argv[1], int(sys.argv[2]))
    print(
        f"After {sys.argv[2]} kills, the {sys.argv[1]} {'equals' if same else 'DIFFERS FROM'} one that was left alone."
    )
    sys.exit(not same)
