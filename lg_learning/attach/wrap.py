"""`machine.wrap`: the same graph or Runnable, with a handler added to each of its runs."""

from functools import wraps
from typing import Any, TypeVar, cast

from langchain_core.runnables import Runnable, RunnableBinding, RunnableConfig
from langgraph.pregel import Pregel

from lg_learning.attach.callback import LearningCallback
from lg_learning.attach.identity import Stated
from lg_learning.errors import InvalidInputError
from lg_learning.parts import Parts

R = TypeVar("R")


class _Wrapped(RunnableBinding[Any, Any]):
    def __getattr__(self, name: str) -> Any:
        """A model that is given tools or a schema is a new Runnable, and has to be recorded too."""
        found = super().__getattr__(name)
        if name not in ("bind_tools", "with_structured_output"):
            return found

        @wraps(found)
        def method(*args: Any, **kwargs: Any) -> Any:
            made = found(*args, **kwargs)
            return _Wrapped(bound=made, config=self.config, config_factories=self.config_factories)

        return method


def wrap(parts: Parts, runnable: R, stated: Stated) -> R:
    if isinstance(runnable, Pregel):
        return cast(R, _wrap_graph(parts, runnable, stated))
    if not isinstance(runnable, Runnable):
        hint = " Call .compile() on it first." if hasattr(runnable, "compile") else ""
        raise InvalidInputError(
            f"wrap takes a compiled graph or a Runnable, not {type(runnable).__name__}.{hint}"
        )

    def add_handler(config: RunnableConfig) -> RunnableConfig:
        bound = runnable.config if isinstance(runnable, RunnableBinding) else None
        return {"callbacks": [LearningCallback(parts, stated, (config, bound))]}

    return cast(R, _Wrapped(bound=runnable, config_factories=[add_handler]))


def _wrap_graph(parts: Parts, graph: Pregel[Any], stated: Stated) -> Pregel[Any]:
    """A copy in a subclass. Every way to run a graph goes through `stream` or `astream`.

    An outer graph or added nodes would change its chunks and checkpoints. The machine is held by the class,
    so it survives `copy` and `with_config`.
    """
    base: Any = type(graph)

    def observed(self: Pregel[Any], config: RunnableConfig | None, context: Any) -> RunnableConfig:
        handler = LearningCallback(parts, stated, (config, self.config), context)
        callbacks = (config or {}).get("callbacks")
        if callbacks is None or isinstance(callbacks, list):
            callbacks = [*(callbacks or ()), handler]
        else:
            callbacks = callbacks.copy()
            callbacks.add_handler(handler)
        return {**(config or {}), "callbacks": callbacks}

    def stream(self: Pregel[Any], input: Any, config: RunnableConfig | None = None, **options: Any) -> Any:
        return base.stream(self, input, observed(self, config, options.get("context")), **options)

    def astream(self: Pregel[Any], input: Any, config: RunnableConfig | None = None, **options: Any) -> Any:
        return base.astream(self, input, observed(self, config, options.get("context")), **options)

    subclass = type(base)(base.__name__, (base,), {"stream": stream, "astream": astream})
    wrapped: Pregel[Any] = object.__new__(subclass)
    vars(wrapped).update(vars(graph))  # `copy()` would lose the output mapper.
    return wrapped
