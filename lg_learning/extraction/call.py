"""Calls the learner's model within its timeout and budget, counts the cost, and names the ways a call fails.

A failure of none of the kinds here is a plain `ExtractionError`, and is retried unchanged.
"""

# It cannot be imported once the interpreter is exiting, which may be when LangChain first asks for it.
import concurrent.futures.thread  # noqa: F401
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from inspect import signature
from threading import Lock
from time import monotonic
from typing import TYPE_CHECKING, Any

from lg_learning.config import Settings
from lg_learning.errors import ConfigurationError, DeferredError, ExtractionError, LearningError
from lg_learning.redaction.masker import Masker
from lg_learning.runtime import clock
from lg_learning.runtime.concurrency import ThreadPool, after_fork_in_child, drop_inherited_connections
from lg_learning.runtime.reporting import ErrorReporter
from lg_learning.storage import locks
from lg_learning.storage.database import Database, Session
from lg_learning.types import Scope

if TYPE_CHECKING:
    from lg_learning.extraction.prompt import LearnerPrompt
    from lg_learning.extraction.provider import Cut, Exchange
    from lg_learning.extraction.schema import Item, SchemaSection

Method = str | None
"""A `method` of `with_structured_output`, `None` for its default, or "prompt" for a plain JSON prompt."""

_STRIKES = 2
_FORGIVE_SECONDS = 3600.0
_THREADS = 64  # A call that has timed out keeps its thread until the provider lets go.


class UnavailableError(ExtractionError):
    """The provider is down, busy or not set up. The same request may work later."""

    retry_after: float | None = None
    """The seconds that the provider asked us to wait."""


class SetupError(UnavailableError):
    """The key, the account or the model's name is refused, until someone puts it right."""


class ServerError(UnavailableError):
    """The provider failed while it worked on the request. Either it is down, or this request breaks it."""


class CallTimeoutError(ServerError):
    """No answer came in time."""


class ContentError(ExtractionError):
    """The conversation was refused, filtered or too long. A retry cannot help, but a part may pass."""


class RequestError(ExtractionError):
    """The request was rejected, perhaps for the way in which it asks for structured output."""


class UnreadableAnswerError(ExtractionError):
    """The model answered, but not with the JSON that was asked for."""


@dataclass
class Spent:
    """What one `LearnerModel` has used."""

    calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0


class LearnerModel:
    """The chat model that the learner calls. Without `keep_usage`, calls are neither stored nor budgeted."""

    def __init__(
        self,
        settings: Settings,
        db: Database,
        masker: Masker,
        reporter: ErrorReporter,
        *,
        keep_usage: bool = True,
    ) -> None:
        self.spent = Spent()
        self._settings = settings
        self._config = settings.extraction
        self._db = db
        self._masker = masker
        self._reporter = reporter
        self._keep_usage = keep_usage
        self._model: Any = None if isinstance(settings.model, str) else settings.model
        self._methods: MethodChooser | None = None
        self._threads = ThreadPool("model", _THREADS)
        self._lock = Lock()
        after_fork_in_child.add(self._after_fork)

    def _after_fork(self) -> None:
        self._lock = Lock()
        drop_inherited_connections(self._model)

    @property
    def ready(self) -> bool:
        return self._model is not None or self._settings.model not in (None, "agent")

    def use_agent_model(self, model: Any) -> None:
        if self._settings.model == "agent":
            self._model = model

    def model(self) -> Any:
        """The chat model, built on first use if it was given by name."""
        from lg_learning.extraction.provider import build_model

        if self._model is None:
            if not self.ready:
                raise ConfigurationError("The machine has no model to learn with.")
            self._model = build_model(str(self._settings.model), timeout=self._config.timeout)
        return self._model

    def warm_up(self) -> None:
        """Start a thread and do the imports now: the first call may come during exit, when neither works."""
        with suppress(LearningError, TimeoutError, RuntimeError):  # The first call will report it.
            self._threads.call(self.model, self._config.timeout)

    def close(self) -> None:
        self._threads.close()

    @property
    def method(self) -> Method:
        """How the next call will ask for structured output."""
        return self._chooser().current

    def ask(
        self, request: "LearnerPrompt", scope: Scope, traces: int
    ) -> "tuple[list[tuple[SchemaSection, Item]], Cut]":
        """Make one call, about this many traces of a scope.

        Returns:
            The items of the answer, and why it was cut short, if it was.

        Raises:
            ExtractionError: The call failed. Its subclass says what can be done about it.
            DeferredError: Today's budget is used up, so no call was made.
        """
        from lg_learning.extraction.provider import Exchange, classify

        model, method, timeout = self.model(), self.method, self._config.timeout
        call_id, began = self._reserve(scope, traces), monotonic()
        exchange: Exchange | None = None
        failed = True
        try:
            exchange = Exchange(model, request, method, timeout)
            answer = self._threads.call(exchange.run, timeout)
            items, dropped = request.output.read(answer.values, cut=bool(answer.cut))
            failed = bool(answer.cut)
        except Exception as error:  # noqa: BLE001 - each provider has errors of its own
            failure = (
                error if isinstance(error, ExtractionError) else classify(error, self._detail(error), timeout)
            )
            if isinstance(failure, RequestError | UnreadableAnswerError):
                self._chooser().failed(method, rejected=isinstance(failure, RequestError))
            # Not chained: a provider's error may echo a key, and tracebacks are logged.
            raise failure from None
        finally:
            self._record_cost(call_id, exchange, monotonic() - began, failed=failed)
        self._chooser().worked(method)
        if dropped:
            message = f"{dropped} entries of the learner's answer were malformed, or past a list's limit."
            self._reporter.report("entries_dropped", ExtractionError(message))
        return items, answer.cut

    def _chooser(self) -> "MethodChooser":
        if self._methods is None:
            chosen = self._config.method
            self._methods = MethodChooser([chosen] if chosen else methods_of(self.model()))
        return self._methods

    def _detail(self, error: Exception) -> str:
        return " ".join(self._masker.text(str(error)[:4000]).split())[:300]

    def _reserve(self, scope: Scope, traces: int) -> int | None:
        """Count the call before it is made, so that neither a crash nor another worker gets past a budget."""
        project, config = self._settings.project, self._config
        if not self._keep_usage:
            return None
        budgeted = config.daily_calls or config.daily_tokens

        def reserve(tx: Session) -> int:
            if budgeted:
                used = tx.usage.spent_today(project)
                for count, limit in zip(used, (config.daily_calls, config.daily_tokens), strict=True):
                    if limit and count >= limit:
                        raise DeferredError(
                            "The learner's budget for today is used up.", clock.next_midnight()
                        )
            return tx.usage.start_call(scope, traces)

        return self._db.transact(reserve, [locks.named("usage", project)] if budgeted else [])

    def _record_cost(
        self, call_id: int | None, exchange: "Exchange | None", seconds: float, *, failed: bool
    ) -> None:
        sent, received = exchange.tokens if exchange else (0, 0)
        with self._lock:
            self.spent.calls += 1
            self.spent.input_tokens += sent
            self.spent.output_tokens += received
        if call_id is not None:
            with self._db.append() as tx:
                tx.usage.finish_call(call_id, seconds, sent, received, failed=failed)


class MethodChooser:
    """Chooses how to ask for structured output. After a failure, the next call tries the next method.

    A method that has never worked is passed over for an hour once it is rejected, or has given two
    unreadable answers. A method that has worked is always returned to.
    """

    def __init__(self, methods: list[Method]) -> None:
        self._methods = methods
        self._worked: set[Method] = set()
        self._strikes: dict[Method, int] = defaultdict(int)
        self._forgive_at = 0.0
        self._next: int | None = None

    @property
    def current(self) -> Method:
        """The method for the next call."""
        if (position := self._next) is not None:
            return self._methods[position]
        if monotonic() >= self._forgive_at:
            self._strikes.clear()
        usable = (each for each in self._methods if each in self._worked or self._strikes[each] < _STRIKES)
        return next(usable, self._methods[0])

    def worked(self, method: Method) -> None:
        self._worked.add(method)
        self._next = None

    def failed(self, method: Method, *, rejected: bool) -> None:
        """Note that the provider `rejected` the request, or else that the answer was unreadable."""
        self._strikes[method] += _STRIKES if rejected else 1
        self._forgive_at = monotonic() + _FORGIVE_SECONDS
        self._next = (self._methods.index(method) + 1) % len(self._methods)
        if self._next == 0 and rejected:  # Even a plain prompt was rejected, so the method is not the cause.
            self._strikes.clear()


def methods_of(model: Any) -> list[Method]:
    """The methods worth trying with this model, strictest first."""
    if not hasattr(model, "with_structured_output"):
        return ["prompt"]
    option = signature(model.with_structured_output).parameters.get("method")
    supported = (getattr(model, "profile", None) or {}).get("structured_output", True)
    # Some integrations, such as Anthropic's, default to a tool call that nothing holds to the schema.
    if option and supported and option.default != "json_schema" and "json_schema" in str(option.annotation):
        return ["json_schema", None, "prompt"]
    return [None, "prompt"]
