"""What every command on a store has in common: four options, its machine, and an answer as text or JSON."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from functools import wraps
from inspect import Parameter, Signature, signature
from typing import TYPE_CHECKING, Any, Concatenate

from typer import Context

from lg_learning.cli import output
from lg_learning.cli.options import Json, Machine, Project, Storage
from lg_learning.display.words import one_line

if TYPE_CHECKING:
    from lg_learning.cli.opening import Opened


class Call(ExitStack):
    """One run of a command. What it opens is closed when the command ends."""

    def __init__(
        self, storage: Storage = None, machine: Machine = None, project: Project = None, as_json: Json = False
    ) -> None:
        super().__init__()
        self.storage, self.machine_name, self.project, self.as_json = storage, machine, project, as_json

    def open(self, agent: str | None = None, **options: Any) -> "Opened":
        from lg_learning.cli.opening import open_machine

        return self.enter_context(
            open_machine(self.storage, self.machine_name, self.project, agent, **options)
        )

    def json(self, value: object) -> None:
        """The answer under --json. `say` and `table` give it otherwise."""
        if self.as_json:
            output.dump(value)

    def say(self, *lines: object) -> None:
        """Print the lines that are text, so that one can be written as `condition and "text"`."""
        for line in () if self.as_json else lines:
            if isinstance(line, str):
                print(one_line(line))

    def table(
        self,
        heads: Sequence[str],
        rows: Iterable[Sequence[object]],
        *,
        wide: str = "",
        empty: str | None = None,
    ) -> None:
        """The `wide` column holds prose. `empty` is said if there is no row."""
        if not self.as_json and (found := [*rows]):
            output.table(heads, found, wide)
        else:
            self.say(empty)


_SHARED = signature(Call).parameters


def command(function: Callable[Concatenate[Call, ...], None]) -> Callable[..., None]:
    """Give the function the options of `Call`, in place of its first parameter."""

    @wraps(function)
    def run(ctx: Context, **given: Any) -> None:
        if ctx.invoked_subcommand:
            _hand_down(ctx, ctx.invoked_subcommand, given)
            return
        with Call(**{name: given.pop(name) for name in _SHARED}) as call:
            function(call, **given)

    _, *own = signature(function).parameters.values()
    context = Parameter("ctx", Parameter.POSITIONAL_OR_KEYWORD, annotation=Context)
    run.__signature__ = Signature([context, *own, *_SHARED.values()])  # type: ignore[attr-defined]
    return run


def _hand_down(ctx: Context, subcommand: str, given: dict[str, Any]) -> None:
    """Pass a subcommand the shared options that came before its name."""
    shared = (*_SHARED, "agent")
    for name in given:
        if name not in shared and getattr(ctx.get_parameter_source(name), "name", "") == "COMMANDLINE":
            ctx.fail(f"--{name.replace('_', '-')} does not go before {subcommand}.")
    ctx.default_map = {subcommand: {name: given[name] for name in shared if given.get(name)}}
