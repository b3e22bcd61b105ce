"""`check` and `new`: the commands for a lever's author."""

import sys
from collections import Counter
from pathlib import Path
from typing import Annotated

import typer

import atomcore
from atomcore.cli.options import Json, Plugin, RecipeArgument, Set
from atomcore.display import print_json, print_table, say, stdout_reserved

app = typer.Typer()


@app.command()
def check(
    recipe: RecipeArgument = None,
    lever: Annotated[list[str] | None, typer.Option(metavar="NAME", help="Check this lever. Repeatable.")] = None,
    record: Annotated[Path | None, typer.Option(metavar="FILE", help="Save the recipe's trace.")] = None,
    against: Annotated[Path | None, typer.Option(metavar="FILE", help="Compare with a saved trace.")] = None,
    steps: Annotated[int, typer.Option(help="Steps in each trial.")] = 8,
    overrides: Set = None,
    plugin: Plugin = None,
    as_json: Json = False,
) -> None:
    """Verify parity: of a recipe and its levers, of one lever, or of every lever at hand."""
    with stdout_reserved():
        report = atomcore.check(
            recipe, overrides or (), lever=lever or (), plugins=plugin or (), record=record, against=against,
            steps=steps, debug="--debug" in sys.argv,
        )  # fmt: skip
    if as_json:
        print_json(report)
    else:
        details = [one.detail for one in report.checks]
        rows = [
            (one.lever, one.check, one.status, "the same" if one.detail == above else one.detail)
            for one, above in zip(report.checks, ["", *details], strict=False)
        ]
        print_table(("lever", "check", "status", "detail"), rows)
        counts = Counter(one.status for one in report.checks)
        say(f"\n{counts['passed']} passed, {counts['failed']} failed, {counts['skipped']} skipped")
    raise typer.Exit(0 if report.ok else 1)


@app.command()
def new(
    name: Annotated[str, typer.Argument(help="The lever's name.")],
    out: Annotated[Path | None, typer.Option(help="The plugin's folder. By default, a new one named after it.")] = None,
    as_json: Json = False,
) -> None:
    """Write an installable plugin with a working lever, a recipe and a test."""
    folder = atomcore.new_plugin(name, out)
    return print_json({"folder": str(folder)}) if as_json else say(f"Wrote {folder}. Its README.md has the next steps.")
