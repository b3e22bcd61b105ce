"""`run` and `resume`."""

from __future__ import annotations

import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

import atomcore
from atomcore.cli.options import Json, Plugin, RecipeArgument, Set
from atomcore.cli.progress import training_progress
from atomcore.display import print_json, print_table, say, stdout_reserved

app = typer.Typer()


@app.command()
def run(
    recipe: RecipeArgument = None,
    out: Annotated[Path | None, typer.Option(help="The run's own folder. By default, a new one under runs/.")] = None,
    parent: Annotated[Path | None, typer.Option("--from", metavar="RUN", help="Branch from a run's weights.")] = None,
    overrides: Set = None,
    plugin: Plugin = None,
    as_json: Json = False,
) -> None:
    """Train a recipe; with none, the control on the built-in corpus."""
    with stdout_reserved(), _resumable(plugin), training_progress() as watch:
        result = atomcore.run(recipe, overrides or (), out=out, parent=parent, plugins=plugin or (), watch=watch)
    _report(result, as_json)


@app.command()
def resume(
    run: Annotated[Path, typer.Argument(help="The run's folder.")],
    overrides: Set = None,
    plugin: Plugin = None,
    as_json: Json = False,
) -> None:
    """Continue a stopped run, to the same bits as if it had never stopped."""
    with stdout_reserved(), _resumable(plugin), training_progress() as watch:
        result = atomcore.resume(run, overrides or (), plugins=plugin or (), watch=watch)
    for change in result.changes:
        say(f"note: {change}, so the bits may differ from those of an unbroken run", stderr=True)
    _report(result, as_json)


@contextmanager
def _resumable(plugins: list[Path] | None) -> Iterator[None]:
    """The command that resumes needs the same files."""
    try:
        yield
    except atomcore.Interrupted as stop:
        raise atomcore.Interrupted(
            f"{stop}" + "".join(f" --plugin {shlex.quote(str(path))}" for path in plugins or ())
        ) from stop


def _report(result: atomcore.Result, as_json: bool) -> None:
    if as_json:
        return print_json(result)
    resumed = "" if result.resumed_from is None else f", resumed from step {result.resumed_from:,}"
    trained = f"{result.steps:,} steps, {result.bytes_seen:,} bytes, {result.train_seconds:.1f} s{resumed}"
    rows = [("run", result.run), ("trained", trained), ("parameters", f"{result.parameters:,}"), *loss_rows(result)]
    return print_table(("", ""), [*rows, ("fingerprint", result.fingerprint[:16]), ("digest", result.digest[:16])])


def loss_rows(scored: atomcore.Result | atomcore.Evaluation) -> list[tuple[str, str]]:
    rows = [("held-out loss", f"{scored.val_ce:.4f} nats a byte")]
    if scored.overlap is not None:
        rows.append(("baselines", f"unigram {scored.unigram_ce:.4f}, bigram {scored.bigram_ce:.4f}"))
        rows.append(("overlap", f"{scored.overlap:.0%} of held-out passages also stand in the training text"))
    return rows
