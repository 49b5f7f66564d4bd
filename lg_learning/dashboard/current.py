"""What every page needs of the request that is being served."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, Literal, TypeVar

from flask import current_app, request, url_for
from jinja2 import Environment

from lg_learning.errors import InvalidInputError
from lg_learning.machine import LearningMachine
from lg_learning.records import Record

T = TypeVar("T")
Change = Literal[
    "add", "edit", "approve", "reject", "retire", "restore", "delete", "score", "explain", "forget"
]
"""To "explain" is to give a score a reason, which is text that gets stored."""
Guard = Callable[[Change, Record | None], None]
PAGE_SIZE = 50
_LAST_PAGE = 10_000_000


@dataclass(frozen=True)
class Site:
    machine: LearningMachine
    guard: Guard | None
    templates: Environment


def site() -> Site:
    found: Site = current_app.extensions["site"]
    return found


def machine() -> LearningMachine:
    return site().machine


def permit(change: Change, record: Record | None = None) -> None:
    if guard := site().guard:
        guard(change, record)


def render(template: str, /, **values: Any) -> str:
    if "to_review" not in values:
        values["to_review"] = machine().records.count(to_review=True)
    return site().templates.get_template(template).render(machine=machine(), **values)


def arg(name: str) -> str | None:
    """A field of the query. An empty one counts as left out."""
    return request.args.get(name) or None


def chosen(name: str, choices: dict[str, T]) -> T:
    """What the query picks among the choices. The first is the default."""
    key = arg(name) or next(iter(choices))
    if key not in choices:
        raise InvalidInputError(f"{name} must be one of: {', '.join(choices)}.")
    return choices[key]


def agent_names() -> list[str]:
    return [agent.name for agent in machine().agents()] or [machine().settings.agent]


def here(**changes: object) -> str:
    """This page's address, with some of its query changed."""
    query = {name: value for name, value in request.args.items() if name.isalpha() and name != "endpoint"}
    values: dict[str, Any] = query | (request.view_args or {}) | changes
    return url_for(request.endpoint or "", **values)


@dataclass(frozen=True)
class Page(Generic[T]):
    items: Sequence[T]
    first: int
    earlier: str | None
    later: str | None


def paged(fetch: Callable[..., Sequence[T]], name: str = "page", size: int = PAGE_SIZE) -> Page[T]:
    """The page that the query's field `name` asks for. `fetch` takes `limit` and `offset`."""
    number = min(max(request.args.get(name, 1, type=int), 1), _LAST_PAGE)
    offset = (number - 1) * size
    found = fetch(limit=size + 1, offset=offset)
    earlier = here(**{name: number - 1 if found else 1}) if number > 1 else None
    later = here(**{name: number + 1}) if len(found) > size else None
    return Page(found[:size], offset + 1, earlier, later)


def paged_list(items: Sequence[T], name: str = "page", size: int = PAGE_SIZE) -> Page[T]:
    return paged(lambda limit, offset: items[offset : offset + limit], name, size)
