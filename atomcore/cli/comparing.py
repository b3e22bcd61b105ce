"""`compare`."""

from __future__ import annotations

import signal
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer
from rich.live import Live
from rich.table import Table

import atomcore
from atomcore.cli.options import Json, Plugin, Set
from atomcore.display import console, is_live, print_json, print_table, say, stdout_reserved, table
from atomcore.studies.tables import arm_table, verdict_table

if TYPE_CHECKING:
    from atomcore.studies.comparing import StudyWatch
    from atomcore.studies.scheduling import Status

app = typer.Typer()


@app.command()
def compare(
    study: Annotated[str, typer.Argument(help="A YAML file, or a shipped study's name.")],
    out: Annotated[Path | None, typer.Option(help="The study's folder. Give it again to resume.")] = None,
    jobs: Annotated[int | None, typer.Option(help="Runs at once, at most. By default, as many as fit.")] = None,
    launcher: Annotated[Literal["local", "slurm"], typer.Option(help="Where runs train.")] = "local",
    slurm: Annotated[list[str] | None, typer.Option(metavar="KEY=VALUE", help="An option of sbatch.")] = None,
    overrides: Set = None,
    plugin: Plugin = None,
    as_json: Json = False,
) -> None:
    """Train arms × seeds, and say which differences to believe."""
    options = dict(option.partition("=")[::2] for option in slurm or ())
    with stdout_reserved(), _progress() as watch:
        comparison = atomcore.compare(
            study, overrides or (), out=out, jobs=jobs, launcher=launcher, slurm=options, plugins=plugin or (),
            watch=watch,
        )  # fmt: skip
    if as_json:
        print_json(comparison)
    else:
        for shown in (verdict_table(comparison), arm_table(comparison)):
            print_table(*shown)
            say()
        say(f"Report: {comparison.report}")
    raise typer.Exit(0 if comparison.ok else 1)


@contextmanager
def _progress() -> Iterator[StudyWatch]:
    """One live table on a terminal, and elsewhere a line for each run that ends."""
    screen = console(stderr=True)
    arms: dict[str, dict[int, Status]] = defaultdict(dict)

    def render() -> Table:
        rows = []
        for name, runs in list(arms.items()):
            states = [status.state for status in runs.values()]
            running = [
                f"seed {seed} {status.detail}" for seed, status in list(runs.items()) if status.state == "running"
            ]
            rows.append(
                (name, f"{states.count('done')}/{len(states)}", states.count("failed") or "", ", ".join(running))
            )
        return table(("arm", "done", "failed", "running"), rows)

    def watch(arm: str, seed: int, status: Status) -> None:
        arms[arm] = arms[arm] | {seed: status}
        if status.state == "failed" or (status.state == "done" and not is_live(screen)):
            say(f"{arm}, seed {seed}: {status.state}. {status.detail}".strip(), stderr=True)

    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)  # it stops a study as Ctrl-C does
    try:
        with Live(console=screen, get_renderable=render, transient=True) if is_live(screen) else nullcontext():
            yield watch
    finally:
        signal.signal(signal.SIGTERM, previous)
