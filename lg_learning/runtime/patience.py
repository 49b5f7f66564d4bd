"""How long the current caller will wait for the database."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple


class Patience(NamedTuple):
    seconds: float
    """For a lock, or for the answer to one statement."""
    in_a_run: bool = False
    """A user is waiting, so a database that is known to hang is not even tried."""


IN_A_RUN = Patience(4.0, in_a_run=True)
ELSEWHERE = Patience(30.0)
current: ContextVar[Patience] = ContextVar("lg_learning_patience", default=ELSEWHERE)


@contextmanager
def at_most(seconds: float) -> Iterator[None]:
    """Wait less than usual, though never less than a run does."""
    token = current.set(Patience(min(max(seconds, IN_A_RUN.seconds), ELSEWHERE.seconds)))
    try:
        yield
    finally:
        current.reset(token)
