"""A run's costs and thread name, in indexed columns so that a report or a search reads no trace's body."""

from lg_learning.text.tokens import fold
from lg_learning.types import Trace

COST_COLUMNS = ("model_calls", "input_tokens", "output_tokens", "wasted_tokens", "recalled_tokens")
COUNT_COLUMNS = (*COST_COLUMNS, "lessons_shown", "lessons_withheld")
DERIVED_COLUMNS = (*COUNT_COLUMNS, "thread_name")
_MAX_NAME_CHARS = 200
_MAX_INTEGER = 2**31 - 1


def costs_of(trace: Trace) -> dict[str, int | str | None]:
    """The values of `DERIVED_COLUMNS`. One that was not recorded is `None`, so that it is in no mean."""
    calls = trace.model_calls
    tokens = [(call.input_tokens or 0) + (call.output_tokens or 0) for call in calls]
    failed_steps = {call.step for call in trace.tool_calls if call.error is not None}
    # Recalled text is sent again with each request of the agent that recalled it.
    requests = sum(call.agent is None for call in calls) or len(calls) or 1
    counts = {
        "model_calls": len(calls) or None,
        "input_tokens": sum(call.input_tokens or 0 for call in calls) if any(tokens) else None,
        "output_tokens": sum(call.output_tokens or 0 for call in calls) if any(tokens) else None,
        "wasted_tokens": sum(used for step, used in enumerate(tokens) if step in failed_steps),
        "recalled_tokens": requests * sum(item.tokens for item in trace.recalled),
        "lessons_shown": len(trace.lessons_shown),
        "lessons_withheld": len(trace.lessons_withheld),
    }
    # An imported trace may claim any number.
    bounded = {name: count and max(0, min(count, _MAX_INTEGER)) for name, count in counts.items()}
    return {**bounded, "thread_name": trace.thread_name and fold(trace.thread_name)[:_MAX_NAME_CHARS]}
