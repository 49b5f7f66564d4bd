"""Lessons as a file: lessons dump, diff and sync."""

from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from lg_learning.cli.command import Invocation, Tenant, command, given_ids
from lg_learning.display.formatting import counted
from lg_learning.errors import ConfigurationError
from lg_learning.types import LESSONS

if TYPE_CHECKING:
    from lg_learning.api.lessons import Lessons
    from lg_learning.io.lesson_sync import LessonDiff

DIFFERS = 3
"""The exit code for a difference. An error has 1, and wrong usage 2."""
File = Annotated[str, Argument(metavar="FILE", help="A YAML file of lessons.")]


@command
def dump(
    call: Invocation,
    file: File,
    agent: Annotated[
        str | None, Option(metavar="NAME", help="Whose lessons, if the store has several agents.")
    ] = None,
    tenant: Tenant = None,
) -> None:
    """Write an agent's shared lessons to a file, with nothing of any user."""
    opened = call.open(agent)
    lessons, taught = opened.machine.learnings, [each.name for each in opened.agents if each.lessons]
    if len(taught) > 1 and not (agent or lessons.store.namespace):
        raise ConfigurationError(f"The store has lessons of the agents {', '.join(taught)}. Give --agent.")
    result = lessons.dump(file, agent=agent or next(iter(taught), None), **given_ids(tenant_id=tenant))
    ids = [lesson.id for lesson in result.left_out]
    call.json({"lessons": result.lessons, "left_out": ids})
    call.say(
        f"Wrote {counted(result.lessons, 'lesson')} to {file}.",
        ids and f"Left out until approved, as they may hold a user's words: {', '.join(map(str, ids))}.",
    )


@command
def diff(call: Invocation, file: File, tenant: Tenant = None) -> None:
    """Show what sync would change. Exits with 0 if nothing differs, 3 if something does, 1 on an error."""
    result = _lessons(call, create=False).diff(file, **given_ids(tenant_id=tenant))
    _show(call, result)
    if result:
        raise Exit(DIFFERS)


@command
def sync(call: Invocation, file: File, tenant: Tenant = None) -> None:
    """Add, update and retire the lessons that a file manages, in one transaction."""
    _show(call, _lessons(call, create=True).sync(file, **given_ids(tenant_id=tenant)))


def _lessons(call: Invocation, *, create: bool) -> "Lessons":
    opened = call.open(create=create)
    opened.require("Reading a file of lessons", f"{LESSONS}.schema", "mask")
    return opened.machine.learnings


def _show(call: Invocation, result: "LessonDiff") -> None:
    call.json(result)
    if not call.as_json:
        print(result)
