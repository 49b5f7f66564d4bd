"""The template engine that the notebook display and the dashboard share."""

import re
from collections.abc import Callable
from datetime import datetime
from functools import cache
from importlib.resources import files
from typing import Any

from jinja2 import BaseLoader, ChoiceLoader, Environment, PackageLoader, StrictUndefined

from lg_learning.display import charts, timeline, words
from lg_learning.records import LESSONS, TURNS
from lg_learning.showable import excerpt
from lg_learning.stores.declaration import describe

Link = Callable[[str, int | str], str | None]
"""The address of a "record", "trace" or "user", where there is one."""


def environment(*loaders: BaseLoader, link: Link, text_limit: int) -> Environment:
    """`text_limit` is how much of one long text can be unfolded."""
    engine = Environment(
        loader=ChoiceLoader([*loaders, PackageLoader(__package__)]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    engine.filters.update({each.__name__: each for each in (*words.FILTERS, cell, excerpt, timeline.opening)})
    engine.globals.update(link=link, text_limit=text_limit, charts=charts, LESSONS=LESSONS, TURNS=TURNS)
    return engine


def cell(value: Any) -> str:
    """Any field of a schema, or of a value that has no view of its own."""
    if value is None or isinstance(value, datetime):
        return words.when(value)
    if isinstance(value, bool):
        return "yes" if value else "no"
    return f"{round(value, 4):,}" if isinstance(value, float) else describe(value)


@cache
def stylesheet() -> str:
    """Without comments and indentation, since a notebook holds it once for each output."""
    source = files(__package__).joinpath("style.css").read_text(encoding="utf-8")
    return " ".join(re.sub(r"/\*.*?\*/", "", source, flags=re.DOTALL).split())
