"""`atomcore fold build` and `atomcore fold profile`."""

from collections.abc import Callable
from typing import Annotated, Any

import typer

from atomcore import print_json, print_table
from atomcore_cap_fold import counts

app = typer.Typer(help="Count the caps and the trie of a whole corpus.", no_args_is_help=True)


def _add(count: Callable[..., dict[str, Any]], summary: str) -> None:
    @app.command(count.__name__, help=summary)
    def command(
        corpus: Annotated[str, typer.Argument(help="A file, a folder or a corpus's name.")],
        depth: Annotated[int | None, typer.Option(help="Bytes in a context.", show_default="32")] = None,
        w_min: Annotated[int | None, typer.Option(help="The shortest ending to try.", show_default="4")] = None,
        w_max: Annotated[int | None, typer.Option(help="The longest.", show_default="16")] = None,
        mass_min: Annotated[int | None, typer.Option(help="How often an ending must occur.", show_default="10")] = None,
        h_min: Annotated[float | None, typer.Option(help="The least entropy of a target.", show_default="0")] = None,
        top_k: Annotated[int | None, typer.Option(help="Bytes in a target, at most.", show_default="16")] = None,
        reverse: Annotated[bool, typer.Option("--reverse", help="Read the corpus backwards.")] = False,
        format: Annotated[str | None, typer.Option(help="As data.format; bytes takes a file as it is.")] = None,
        encoding: Annotated[str | None, typer.Option(help="As data.encoding.")] = None,
        as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
    ) -> None:
        numbers = count(
            corpus, depth=depth, w_min=w_min, w_max=w_max, mass_min=mass_min, h_min=h_min, top_k=top_k,
            reverse=reverse, format=format, encoding=encoding,
        )  # fmt: skip
        if as_json:
            return print_json(numbers)
        numbers |= {f"folded at w = {w}": caps for w, caps in numbers.pop("w_histogram", {}).items()}
        return print_table(("", ""), [(name, f"{round(value, 4):,}") for name, value in numbers.items()])


_add(counts.build, "Build the fold table, and count its caps.")
_add(counts.profile, "Count the nodes and edges of the radix trie.")
