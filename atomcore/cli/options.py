"""Arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

RecipeArgument = Annotated[
    str | None, Argument(metavar="[RECIPE]", help="A YAML file, or a shipped recipe's name.", show_default=False)
]
RunArgument = Annotated[Path, Argument(metavar="RUN", help="A run's folder, or one of its checkpoint files.")]
Set = Annotated[list[str] | None, Option("--set", metavar="KEY=VALUE", help="Override the recipe. Repeatable.")]
Plugin = Annotated[
    list[Path] | None, Option("--plugin", metavar="FILE.py", help="Load levers from a file. Repeatable.")
]
Json = Annotated[bool, Option("--json", help="Print one JSON object, and send progress to standard error.")]
Temperature = Annotated[float, Option(help="0 takes the likeliest byte.")]
TopK = Annotated[int | None, Option(help="Choose among this many of the likeliest bytes.")]
Seed = Annotated[int, Option(help="Seed of the draws.")]
