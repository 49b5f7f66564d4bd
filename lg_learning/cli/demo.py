"""`lg-learning demo`."""

from itertools import count
from typing import Annotated

import typer

from lg_learning.cli import output
from lg_learning.cli.options import Json


def demo(
    model: Annotated[
        str | None,
        typer.Option(help="The agent's model, as provider:name. Without one, a stand-in plays it."),
    ] = None,
    base_url: Annotated[str | None, typer.Option(help="The URL of an OpenAI-compatible server.")] = None,
    as_json: Json = False,
) -> None:
    """Watch a support agent learn from its failed tool calls. Your own store is left alone."""
    from rich.console import Console

    with output.progress("Serving customers") as progress:
        from lg_learning.demo import render, run_demo
        from lg_learning.demo.shop import CUSTOMERS

        served = count(1)
        result = run_demo(model, base_url, on_visit=lambda _: progress(next(served), 2 * len(CUSTOMERS)))
    if as_json:
        output.dump(result)
    else:
        console = Console()
        console.print(render(result), width=min(console.width, 100))
