"""What every page shares: the machine, the query's filters, rendering and paging."""

from bisect import bisect_left
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import ceil
from typing import Any, Generic, Literal, TypeVar

from flask import current_app, g, request, url_for
from jinja2 import Environment

from lg_learning.api.status import UserSummary
from lg_learning.errors import InvalidInputError
from lg_learning.machine import LearningMachine
from lg_learning.types import ALL_TENANTS, TURNS, Record

T = TypeVar("T")
Change = Literal[
    "add", "edit", "approve", "reject", "retire", "restore", "delete", "score", "explain", "forget"
]
"""To "explain" is to give a score a reason, which is text that gets stored."""
Guard = Callable[[Change, Record | None], None]

FILTERS = ("agent", "tenant")
"""The query parameters that every link passes on."""
NO_TENANT = ALL_TENANTS
"""In a query, what has no tenant. It is the one text that cannot be a tenant's id."""
PAGE_SIZE = 50
_LAST_PAGE = 10_000_000
_SIMILAR_USERS = 8


@dataclass(frozen=True)
class Site:
    """What the pages need of the app that serves them."""

    machine: LearningMachine
    guard: Guard | None
    templates: Environment


def site() -> Site:
    found: Site = current_app.extensions["site"]
    return found


def machine() -> LearningMachine:
    return site().machine


def permit(change: Change, record: Record | None = None) -> None:
    """Ask the guard, which raises to refuse the change."""
    if guard := site().guard:
        guard(change, record)


def render(template: str, /, **values: Any) -> str:
    if "to_review" not in values:
        values["to_review"] = machine().records.count(to_review=True, **filters())
    page = site().templates.get_template(template)
    return page.render(machine=machine(), choices=choices(), **values)


def arg(name: str) -> str | None:
    """A query parameter. An empty one counts as missing."""
    return request.args.get(name) or None


def chosen(name: str, options: Mapping[str, T]) -> T:
    """The option that a query parameter names. The first is the default."""
    key = arg(name) or next(iter(options))
    if key not in options:
        raise InvalidInputError(f"{name} must be one of: {', '.join(options)}.")
    return options[key]


def here(**changes: object) -> str:
    """This page's URL, with some query parameters changed. A notice is not passed on."""
    query = {name: value for name, value in request.args.items() if name[:1].isalpha() and name != "endpoint"}
    values: dict[str, Any] = query | (request.view_args or {}) | {"done": None} | changes
    return url_for(request.endpoint or "", **values)


def in_tenant(choice: str | None) -> dict[str, Any]:
    """The keyword that keeps a call to the tenant that was chosen, if one was."""
    return {"tenant_id": None if choice == NO_TENANT else choice} if choice else {}


def filters() -> dict[str, Any]:
    """The keywords that keep a call to the query's agent and tenant."""
    return {"agent": arg("agent"), **in_tenant(arg("tenant"))}


def user_tenant() -> str | None:
    """The tenant of the user that the query names. A link to a user gives it apart from the filter."""
    tenant: str | None = in_tenant(arg("user_tenant") or arg("tenant")).get("tenant_id")
    return tenant


def user_url(endpoint: str, tenant: str | None, **values: Any) -> str:
    """The URL of a page about one user of this tenant."""
    return url_for(endpoint, user_tenant=tenant or (NO_TENANT if arg("tenant") else None), **values)


def is_known(user: str, tenant: str | None) -> bool:
    """Whether anything is stored about a user."""
    whose: dict[str, Any] = {"user_id": user, "tenant_id": tenant}
    records = machine().records
    return bool(
        machine().traces.count(**whose)
        or records.count(status=None, **whose)
        or records.count(store=TURNS, **whose)
    )


def typed_user(text: str | None, tenant: str | None) -> str | None:
    """A user's id as it was typed, without the spaces around it unless they are part of it."""
    if text is None or (text != text.strip() and is_known(text, tenant)):
        return text
    return text.strip() or None


def similar_users(user: str) -> Sequence[UserSummary]:
    """Whom an unknown id may have meant, in any tenant."""
    return machine().users(user, limit=_SIMILAR_USERS)


class Choices:
    """The agents and tenants that a page offers, read at most once for each request."""

    @cached_property
    def agents(self) -> list[str]:
        return [agent.name for agent in machine().agents()] or [machine().settings.agent]

    @cached_property
    def tenants(self) -> list[str]:
        return machine().tenants()

    @property
    def agent(self) -> str | None:
        """The agent that a form starts with. `None` if there are several, and none is the obvious one."""
        if agent := arg("agent"):
            return agent
        own = machine().settings.agent
        return own if own in self.agents else self.agents[0] if len(self.agents) == 1 else None


def choices() -> Choices:
    found: Choices = g.setdefault("choices", Choices())
    return found


@dataclass(frozen=True)
class ResultPage(Generic[T]):
    """One page of a list, with the position of its first item and the URLs of its neighbours."""

    items: Sequence[T]
    first: int
    earlier: str | None
    later: str | None


def paged(
    fetch: Callable[..., Sequence[T]],
    count: Callable[[], int] | None = None,
    *,
    name: str = "page",
    size: int = PAGE_SIZE,
    default: int = 1,
) -> ResultPage[T]:
    """The page that the query's field `name` asks for, or the last if that is past the end.

    Args:
        fetch: Lists the items, given a `limit` and an `offset`.
        count: Counts them. Without it, or a `total` on the empty list, the last page is searched for.
        name: The query parameter that holds the page's number.
        size: How many items a page has.
        default: The page's number if the query has none.
    """

    def items_from(page: int) -> Sequence[T]:
        return fetch(limit=size + 1, offset=(page - 1) * size)

    number = min(max(request.args.get(name, default, type=int), 1), _LAST_PAGE)
    found = items_from(number)
    if not found and number > 1:
        total = count() if count else getattr(found, "total", None)
        if total is None:
            last = bisect_left(range(1, number), True, key=lambda each: not items_from(each))
        else:
            last = ceil(total / size)
        found = items_from(number := max(last, 1))
    earlier = here(**{name: number - 1}) if number > 1 else None
    later = here(**{name: number + 1}) if len(found) > size else None
    return ResultPage(found[:size], (number - 1) * size + 1, earlier, later)


def paged_list(items: Sequence[T], **options: Any) -> ResultPage[T]:
    return paged(lambda limit, offset: items[offset : offset + limit], items.__len__, **options)
