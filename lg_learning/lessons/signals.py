"""Which runs are worth a call of reflection, and why."""

from collections.abc import Callable
from itertools import pairwise
from typing import Literal

from lg_learning.lessons import error_text
from lg_learning.lessons.sources.base import RunView
from lg_learning.storage.database import Session
from lg_learning.text import corrections
from lg_learning.types import ToolCall, Trace

Signal = Literal["poor", "corrected", "recovered", "good"]
POOR_SCORE = 0.5
GOOD_SCORE = 0.7
_SAMPLE_EVERY = 20
_RECENT_RUNS = 20


def signal_of(session: Session, trace: Trace, namespace: str | None) -> Signal | None:
    """The strongest reason to reflect on a run, if there is one."""
    if trace.reward is not None and trace.reward < POOR_SCORE:
        return "poor"

    def found(test: Callable[[Session, RunView], bool]) -> bool:
        return session.precomputed(
            (test, trace.id), lambda read: test(read, RunView(read, trace, (), namespace))
        )

    if trace.corrected or (trace.corrected is None and found(_reads_as_corrected)):
        return "corrected"
    if trace.tool_calls and found(_has_unexplained_recovery):
        return "recovered"
    if trace.reward is None or trace.reward < GOOD_SCORE:
        return None
    previous = session.traces.previous_reward(trace)
    if previous is not None and previous < POOR_SCORE:
        return "good"
    return "good" if trace.tool_calls and session.traces.position(trace) % _SAMPLE_EVERY == 0 else None


def failures_of(trace: Trace) -> set[tuple[str, str | None]]:
    return {(call.name, call.error) for call in trace.failures}


def _reads_as_corrected(_: Session, run: RunView) -> bool:
    """For a run that no judge was asked about: whether the user objected, and got another answer."""
    if not any(message.role == "assistant" for message in run.trace.messages):
        return False
    before = [earlier for earlier, later in pairwise(run.thread) if later is run.trace]
    exchanges: list[tuple[str, str]] = []
    for message in (each for trace in (*before, run.trace) for each in trace.messages):
        if message.role == "user":
            exchanges.append((message.text, ""))
        elif exchanges:
            exchanges[-1] = (exchanges[-1][0], message.text)
    own = sum(message.role == "user" for message in run.trace.messages)
    exchanges = exchanges[-own - 1 :]
    return any(
        corrections.objects_to(asked, said) and corrections.answers_again(asked, first, second)
        for (asked, first), (said, second) in pairwise(exchanges)
    )


def _has_unexplained_recovery(session: Session, run: RunView) -> bool:
    """Whether a call of this run put right a failure that neither a rule nor a reflection has explained."""

    def is_unexplained(failed: ToolCall) -> bool:
        outcome = run.retries.outcome(failed)
        explained = outcome.rules or outcome.overrides or outcome.passed
        return (
            not explained and id(run.retries.recovery(failed)) in own and not error_text.is_transient(failed)
        )

    own = set(map(id, run.calls))
    failed = [call for trace in run.thread for call in trace.failures]
    unexplained = {(call.name, call.error) for call in failed if is_unexplained(call)}
    for earlier in session.traces.reflected_before(run.trace, limit=_RECENT_RUNS) if unexplained else ():
        unexplained -= failures_of(earlier)
    return bool(unexplained)
