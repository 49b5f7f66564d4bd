"""The case that `machine.evaluate` is running, as all the code inside it can see it."""

from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any
from uuid import uuid4


@dataclass(slots=True)
class Trial:
    """One run of one case. Inside it nothing is stored, and no lesson is held out.

    Attributes:
        recalls: Whether the agent is given what was learned.
        thread_id: A new thread, which takes the place of any that the app names.
        traces: The traces that would have been stored, in the order in which they ended.
        reward: The last score that the app gave.
        asked: Whether anything in it asked for what was learned.
    """

    recalls: bool
    thread_id: str = field(default_factory=lambda: str(uuid4()))
    traces: list[Any] = field(default_factory=list)
    reward: float | None = None
    asked: bool = False


current_trial: ContextVar[Trial | None] = ContextVar("lg_learning_trial", default=None)
