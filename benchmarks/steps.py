"""The time of a training step, as ratios of things that take turns in one process.

python benchmarks/steps.py
"""

import resource
import statistics
import time
from collections.abc import Callable
from functools import partial

import torch
from peers import Lstm, stepper

from atomcore import load_corpus
from atomcore.levers.plan import resolve
from atomcore.model.numerics import exact
from atomcore.training.trainer import Trainer

COSTS = {"slow-readout": "spectrum", "readout-fix": "control", "cap-fold": "control"}
Step = Callable[[], object]


def trainer(recipe: str, *overrides: str) -> Trainer:
    plan = resolve(recipe, ["data.source=tinyshakespeare", "train.steps=1e6", *overrides])
    return Trainer(plan, load_corpus(plan.recipe.data).train)


def seconds(step: Step, repeats: int = 5) -> float:
    start = time.perf_counter()
    for _ in range(repeats):
        step()
    return (time.perf_counter() - start) / repeats


def ratio(one: Step, other: Step, turns: int = 40) -> str:
    """How many times as long `one` takes: the median of the turns, and their quartiles."""
    seconds(one), seconds(other)
    pairs = [(seconds(one), seconds(other)) for _ in range(turns)]
    low, median, high = statistics.quantiles([a / b for a, b in pairs])
    times = " / ".join(f"{1e3 * statistics.median(each):.1f}" for each in zip(*pairs, strict=True))
    return f"{median:.2f} ({low:.2f} to {high:.2f}; {times} ms)"


def main() -> None:
    recipe = resolve("control", ["data.source=tinyshakespeare"]).recipe
    with exact(recipe.train):
        text = torch.tensor(load_corpus(recipe.data).train.bytes).long()
        lstm = partial(stepper(Lstm(128), text, recipe.train.lanes, recipe.train.ticks), 3e-3)
        print("bytes/s, control over a 128-wide LSTM:", ratio(lstm, trainer("control").step))
        print(f"peak memory so far: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.2f} GB")
        for lever, base in COSTS.items():
            print(f"a step, {lever} over {base}:", ratio(trainer(lever).step, trainer(base).step))


if __name__ == "__main__":
    main()
