"""`show`, `levers` and `schema`."""

import json
from collections.abc import Iterator
from typing import Annotated, Any

import typer

import atomcore
from atomcore.cli.options import Json, Plugin, RecipeArgument, Set
from atomcore.display import print_json, print_table, say, stdout_reserved

app = typer.Typer()


@app.command()
def show(recipe: RecipeArgument = None, overrides: Set = None, plugin: Plugin = None, as_json: Json = False) -> None:
    """Print a resolved recipe, and where each value came from."""
    with stdout_reserved():
        shown = atomcore.show(recipe, overrides or (), plugins=plugin or ())
    if as_json:
        return print_json(shown)
    for line, key in _yaml_lines(shown.recipe):
        say(f"{line:<40}  # {shown.origins[key]}" if key in shown.origins else line)
    return say(f"# fingerprint {shown.fingerprint}")


def _yaml_lines(values: dict[str, Any], path: tuple[str, ...] = ()) -> Iterator[tuple[str, str]]:
    for name, value in values.items():
        start, key = f"{'  ' * len(path)}{name}:", ".".join([*path, name])
        if isinstance(value, dict) and value:
            yield start, key
            yield from _yaml_lines(value, (*path, name))
        else:
            yield f"{start} {json.dumps(value, ensure_ascii=False)}", key


@app.command()
def levers(
    name: Annotated[str | None, typer.Argument(help="A lever to describe.", show_default=False)] = None,
    plugin: Plugin = None,
    as_json: Json = False,
) -> None:
    """List the installed levers, or one lever's settings and hooks."""
    with stdout_reserved():
        found = atomcore.list_levers(name, plugins=plugin or ())
    if as_json:
        print_json({"levers": found})
    elif name is None:
        rows = [(info.name, info.distribution, ", ".join(info.provides), info.error or info.summary) for info in found]
        print_table(("lever", "from", "provides", "what it does"), rows)
    else:
        for info in found:
            say(f"{info.name} ({info.distribution} {info.version})\n{info.error or info.summary}\n")
            lists = {key: ", ".join(getattr(info, key)) for key in ("hooks", "requires", "provides", "conflicts")}
            facts = lists | {"neutral": "" if info.neutral is None else json.dumps(info.neutral)}
            print_table(("", ""), [fact for fact in facts.items() if fact[1]])
            say()
            settings = [(one.name, json.dumps(one.default), one.allowed, one.description) for one in info.settings]
            print_table(("setting", "default", "allowed", "meaning"), settings)


@app.command()
def schema(plugin: Plugin = None, as_json: Json = True) -> None:
    """Print the JSON Schema of recipes, installed levers included, for editors."""
    with stdout_reserved():
        described = atomcore.schema(plugins=plugin or ())
    print_json(described)
