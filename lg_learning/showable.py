"""The hook through which values show themselves in a notebook."""

from importlib import import_module


class Showable:
    """The display package knows every value, so it is loaded only when one is shown."""

    __slots__ = ()

    def _repr_html_(self) -> str | None:
        html: str | None = import_module("lg_learning.display.notebook").html(self)
        return html


def excerpt(text: str, limit: int = 80) -> str:
    """The start of a text, for a `repr`."""
    return text if len(text) <= limit else f"{text[: limit - 1]}…"
