"""The tree of commands, and how a failure ends one."""

import sys
from io import TextIOWrapper
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from lg_learning.cli import browse, data, learn, lessons, operations
from lg_learning.cli.output import note
from lg_learning.errors import LearningError


class _Root(TyperGroup):
    def invoke(self, ctx: Any) -> Any:
        if isinstance(sys.stdout, TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise  # As with `| head`, which Typer ends quietly.
        except (LearningError, OSError) as error:
            note(f"Error: {error}")
            raise typer.Exit(1) from error

    def list_commands(self, ctx: Any) -> list[str]:
        return sorted(self.commands, key=lambda name: name not in ("learn", "review"))


def _version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"lg-learning {version('lg-learning')}")
        raise typer.Exit


def _root(
    _: Annotated[
        bool, typer.Option("--version", callback=_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Mine an agent's past traces, curate what it learned, and move or erase its data."""


_PLAIN: dict[str, Any] = {
    "rich_markup_mode": None,
    "pretty_exceptions_enable": False,
    "add_completion": False,
}
app = typer.Typer(
    cls=_Root,
    callback=_root,
    no_args_is_help=True,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    **_PLAIN,
)

_learn = typer.Typer(callback=learn.learn, invoke_without_command=True, **_PLAIN)
_learn.command("list")(learn.list_facts)
_learn.command()(learn.supersede)
app.add_typer(_learn, name="learn")

_review = typer.Typer(callback=learn.review, invoke_without_command=True, **_PLAIN)
_review.command()(learn.approve)
_review.command()(learn.reject)
app.add_typer(_review, name="review")

_lessons = typer.Typer(help="Keep shared lessons in a file, and ship them.", no_args_is_help=True, **_PLAIN)
for _command in (lessons.dump, lessons.diff, lessons.sync):
    _lessons.command()(_command)
app.add_typer(_lessons, name="lessons")

for _command in (
    *(browse.traces, browse.show, browse.search, browse.users, browse.report),
    *(learn.edit, learn.delete, learn.restore),
    *(data.import_, data.export, data.forget, data.move_users, data.prune),
    *(operations.doctor, operations.reindex, operations.worker),
    *(operations.serve, operations.ui, operations.demo),
):
    app.command(_command.__name__.rstrip("_").replace("_", "-"))(_command)
