"""Runs an agent up to its first call of a tool, and grades that call."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from langchain.agents import create_agent
from langchain.agents.middleware import AgentMiddleware, ModelRequest, ModelResponse
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, ToolCall

from benchmarks.learning.conventions import Case, Convention
from benchmarks.learning.teaching import SYSTEM_PROMPT
from lg_learning import LearningMachine

Grade = Literal["exact", "accepted wrong", "refused", "not called"]
MAX_STEPS = 3


@dataclass(frozen=True)
class Setup:
    """What an arm has made of the teaching runs."""

    middleware: Sequence[AgentMiddleware[Any, Any]] = ()
    system_prompt: str = SYSTEM_PROMPT
    documented: bool = False
    machine: LearningMachine | None = None
    learned: Sequence[str] = ()
    errors: Sequence[str] = ()
    """What went wrong while the arm was learning."""


@dataclass(frozen=True)
class Attempt:
    tool: str
    request: str
    expected: str | int
    call: str | None
    grade: Grade


class FirstCall(AgentMiddleware[Any, Any]):
    """Ends the run at the first call of a tool under test. A search of memory may come before it."""

    def __init__(self, names: set[str]) -> None:
        self.names = names
        self.call: ToolCall | None = None
        self.steps = 0

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> ModelResponse[Any] | AIMessage:
        response = handler(request)
        self.steps += 1
        calls = getattr(response.result[-1], "tool_calls", [])
        self.call = next((call for call in calls if call["name"] in self.names), None)
        return AIMessage("Stopped.") if self.call or self.steps == MAX_STEPS else response


def grade(convention: Convention, case: Case, call: ToolCall | None) -> Grade:
    if call is None or call["name"] != convention.tool:
        return "not called"
    value = call["args"].get(convention.argument)
    if convention.exact(value, case):
        return "exact"
    return "accepted wrong" if convention.accepted(value) else "refused"


def score(model: BaseChatModel, conventions: Sequence[Convention], setup: Setup) -> list[Attempt]:
    """All tools are on offer in every run, and every run is by a user who taught nothing."""
    tools = [each.as_tool(documented=setup.documented) for each in conventions]
    cases = [(convention, case) for convention in conventions for case in convention.new]

    def attempt(position: int) -> Attempt:
        convention, case = cases[position]
        first = FirstCall({each.name for each in tools})
        agent = create_agent(
            model, tools, system_prompt=setup.system_prompt, middleware=[*setup.middleware, first]
        )
        agent.invoke({"messages": [("user", case.request)]})
        shown = f"{first.call['name']}({first.call['args']})" if first.call else None
        return Attempt(convention.tool, case.request, case.value, shown, grade(convention, case, first.call))

    if setup.machine is None:
        return [*map(attempt, range(len(cases)))]
    result = setup.machine.evaluate(
        attempt, range(len(cases)), score=lambda _, made: made.grade == "exact", user_id="newcomer"
    )
    if errors := [run.error for run in result.runs if run.error]:
        raise RuntimeError(f"{len(errors)} runs raised, the first with {errors[0]}")
    print(result, flush=True)
    return [run.output for run in result.runs if run.learned]
