"""The errors that a direct call can raise. On a run's path they are logged and counted instead."""

from collections.abc import Iterator
from contextlib import contextmanager


class LearningError(Exception):
    """The base class of this package's errors.

    Example:
        ```python
        try:
            machine.memories.add("Lives in Oslo", user_id="ann")
        except LearningError as error:
            print(error)
        ```
    """


class ConfigurationError(LearningError, ValueError):
    """The machine's options cannot work, or a call needs a store that is off.

    Example:
        >>> try:
        ...     LearningMachine(holdout=2)
        ... except ConfigurationError:
        ...     print("Refused")
        Refused
    """


class InvalidInputError(LearningError, ValueError):
    """An argument was refused, and nothing was written.

    Example:
        >>> try:
        ...     machine.reward(7, trace_id=trace.id)
        ... except InvalidInputError:
        ...     print("Refused")
        Refused
    """


class LimitError(InvalidInputError):
    """An input is past a stated limit, and nothing was written. The message gives the limit.

    Example:
        >>> try:
        ...     machine.recall(user_id="a" * 1000)
        ... except LimitError:
        ...     print("Refused")
        Refused
    """


class ConflictError(InvalidInputError):
    """A change was refused because of another record, such as a newer version. Nothing was written.

    Attributes:
        record_id: The id of that record.
    """

    def __init__(self, message: str, record_id: int | None = None) -> None:
        super().__init__(message)
        self.record_id = record_id


class NotFoundError(LearningError, LookupError):
    """No record or trace has that id, or it belongs to another user.

    Example:
        >>> try:
        ...     machine.memories.delete(fact.id, user_id="bob")
        ... except NotFoundError:
        ...     print("Refused")
        Refused
    """


class StorageError(LearningError):
    """The database or the vector index failed.

    Example:
        ```python
        try:
            machine.memories.add("Keeps bees", user_id="ann")
        except StorageError as error:
            print(f"Not saved: {error}")
        ```
    """


class FormatVersionError(StorageError):
    """The data was written by a newer release. Upgrade the package to read it.

    Example:
        ```python
        try:
            machine.status()
        except FormatVersionError as error:
            print(f"Upgrade the package: {error}")
        ```
    """


class EmbeddingError(LearningError):
    """The embedder failed or took too long.

    Example:
        ```python
        try:
            machine.reindex()
        except EmbeddingError as error:
            print(f"The embedder failed: {error}")
        ```
    """


class ExtractionError(LearningError):
    """The learner's model failed, took too long or gave an unreadable answer.

    Learning happens in the background, so this is logged and kept with the job rather than raised to you.

    Example:
        ```python
        print(machine.flush().last_failure)
        ```
    """


class DeferredError(LearningError):
    """The work cannot be done yet, and stays queued.

    Attributes:
        until: When it can be tried again, in seconds since the epoch.
    """

    def __init__(self, reason: str, until: float) -> None:
        super().__init__(reason)
        self.until = until


class MissingExtraError(ConfigurationError, ImportError):
    """A package of an optional extra is not installed. The message gives the command that installs it."""


@contextmanager
def requires_extra(extra: str, work: str) -> Iterator[None]:
    """Turn a failed import inside the block into an error that names the extra to install."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise MissingExtraError(
            f"{work} needs {error.name}, which comes with the {extra!r} extra. "
            f'In a clone of lg_learning, run: pip install ".[{extra}]"'
        ) from error
