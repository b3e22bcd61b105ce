"""Commands that use a run's weights and leave the run as it is."""

from typing import Annotated

import typer

import atomcore
from atomcore.cli.options import Json, Plugin, RunArgument, Seed, Set, Temperature, TopK
from atomcore.cli.training import loss_rows
from atomcore.display import print_json, print_table, say, stdout_reserved

app = typer.Typer()


@app.command("eval")
def evaluate(
    run: RunArgument,
    without: Annotated[list[str] | None, typer.Option(metavar="TERM", help="Leave a term out. Repeatable.")] = None,
    data: Annotated[str | None, typer.Option(metavar="FILE", help="Score all of this instead.")] = None,
    segment: Annotated[int, typer.Option(help="Bytes scored after each reset.")] = 2048,
    warm_up: Annotated[int, typer.Option(help="Bytes read, and not scored, before each segment.")] = 256,
    overrides: Set = None,
    plugin: Plugin = None,
    as_json: Json = False,
) -> None:
    """Score held-out text."""
    with stdout_reserved():
        scored = atomcore.evaluate(
            run, overrides or (), without=without or (), data=data, segment=segment, warm_up=warm_up,
            plugins=plugin or (),
        )  # fmt: skip
    if as_json:
        return print_json(scored)
    units = f"{scored.bits_per_byte:.4f} bits a byte, perplexity {scored.perplexity:.3f}, over {scored.bytes:,} bytes"
    first, *rest = loss_rows(scored)
    return print_table(("", ""), [first, ("", units), *rest])


@app.command()
def sample(
    run: RunArgument,
    prompt: Annotated[str, typer.Option(help="The text to continue.")] = "",
    length: Annotated[int, typer.Option(help="Bytes to generate.")] = 200,
    temperature: Temperature = 0.0,
    top_k: TopK = None,
    seed: Seed = 1,
    overrides: Set = None,
    plugin: Plugin = None,
    as_json: Json = False,
) -> None:
    """Continue a prompt."""
    with stdout_reserved():
        text = atomcore.sample(
            run, prompt, overrides or (), length=length, temperature=temperature, top_k=top_k, seed=seed,
            plugins=plugin or (),
        )  # fmt: skip
    return print_json({"prompt": prompt, "text": text}) if as_json else say(prompt + text)
