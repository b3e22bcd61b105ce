"""A run's progress, on standard error: a live bar on a terminal, and plain lines elsewhere."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

from atomcore.display import console, is_live, say

if TYPE_CHECKING:
    from atomcore import Update


@contextmanager
def training_progress() -> Iterator[Callable[[Update], None]]:
    screen = console(stderr=True)
    columns = BarColumn(24), MofNCompleteColumn(), TextColumn("{task.description}"), TimeRemainingColumn()
    bar = Progress(*columns, console=screen, transient=True, refresh_per_second=4)
    task, live = bar.add_task(""), is_live(screen)

    def watch(update: Update) -> None:
        status = f"loss {update.metrics['loss']:.3f}  {update.bytes_per_second:,.0f} bytes/s"
        if live:
            bar.update(task, completed=update.step, total=update.steps, description=status)
            bar.start()
        if "val_ce" in update.metrics:
            say(
                f"step {update.step:,}/{update.steps:,}  {status}  held out {update.metrics['val_ce']:.4f}", stderr=True
            )

    try:
        yield watch
    finally:
        if live:
            bar.stop()
