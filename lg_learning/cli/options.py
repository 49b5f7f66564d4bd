"""The options that commands share."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated

from typer import Option

from lg_learning.errors import InvalidInputError

_KEYWORDS = re.compile(
    r"\b(allow_personal|attribute_all|scope_id|project_id|date_order|include_erased|user_id)\b"
    r"|(?<=needs |. and )agent\b|^approve\b"
)

Storage = Annotated[
    str | None,
    Option(
        "--storage",
        metavar="PLACE",
        help="A folder or a postgresql:// URL. Default: $LG_LEARNING_STORAGE, or .lg_learning.",
    ),
]
Machine = Annotated[
    str | None,
    Option(
        "--machine",
        metavar="MODULE:ATTR",
        envvar="LG_LEARNING_MACHINE",
        help="The app's own LearningMachine, or a function that makes it.",
    ),
]
Project = Annotated[
    str | None, Option("--project", metavar="NAME", help="The project, if the store has several.")
]
Agent = Annotated[str | None, Option("--agent", metavar="NAME", help="Only this agent.")]
User = Annotated[str | None, Option("--user", "--user-id", metavar="ID", help="Only this user.")]
Limit = Annotated[int, Option("--limit", min=1, metavar="N", help="The most rows to show.")]
Json = Annotated[bool, Option("--json", help="Print the result as JSON.")]

Model = Annotated[
    str | None,
    Option("--model", metavar="NAME", help="The learner's model, as provider:name. Default: the machine's."),
]
Provider = Annotated[
    str | None, Option("--provider", metavar="NAME", help="The model's provider, if --model names none.")
]
BaseUrl = Annotated[
    str | None,
    Option(
        "--base-url", metavar="URL", help="The model's server. With no provider, an OpenAI-compatible one."
    ),
]


@contextmanager
def as_flags() -> Iterator[None]:
    """A refusal names Python's keywords, which here are flags."""
    try:
        yield
    except InvalidInputError as error:
        raise type(error)(flagged(str(error))) from error


def flagged(message: str, keywords: re.Pattern[str] = _KEYWORDS) -> str:
    return keywords.sub(lambda found: f"--{found[0].replace('_', '-')}", message)
