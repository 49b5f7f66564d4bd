"""The agents of the benchmarks: one that replays a recorded run, and one that a real model drives."""

import argparse
import re
import sqlite3
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from langchain.agents import create_agent
from langchain.agents.middleware import ModelRequest, wrap_model_call
from langchain.chat_models import init_chat_model
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, convert_to_messages
from langchain_core.messages.ai import UsageMetadata
from langchain_core.runnables import Runnable
from langchain_core.tools import StructuredTool
from langchain_core.utils.json import parse_partial_json
from openai import LengthFinishReasonError

from benchmarks.learning.answer_cache import AnswerCache
from benchmarks.sql.data import Database, Run, answers, question
from lg_learning import LearningMachine
from lg_learning.testing import Request, ScriptedModel

SHARE_AFTER = {"default": None, "trusting": 1}
TOOLS = {"run_sql": ("query", "Run a SQL query."), "shell": ("command", "Run a shell command.")}
QUERY_SCHEMA = {
    "type": "object",
    "properties": {"query": {"type": "string"}},
    "required": ["query"],
    "additionalProperties": False,
}
QUERY_FORMAT = {"type": "json_schema", "json_schema": {"name": "run_sql", "schema": QUERY_SCHEMA}}
MAX_RESULT_CHARACTERS = 300
TIMEOUT_SECONDS = 3600


def make_tool(name: str, function: Callable[[str], str]) -> StructuredTool:
    argument, description = TOOLS[name]
    return StructuredTool(
        name=name,
        description=description,
        args_schema={"type": "object", "properties": {argument: {"type": "string"}}, "required": [argument]},
        func=lambda **arguments: function(str(arguments.get(argument, ""))),
    )


@contextmanager
def open_machine(arm: str, agent: str = "default") -> Iterator[LearningMachine]:
    """A machine with no learner model. It is strict, so that a fault cannot pass for a poor result."""
    with (
        TemporaryDirectory() as folder,
        LearningMachine(agent=agent, storage=folder, share_after=SHARE_AFTER[arm], strict=True) as machine,
    ):
        yield machine


def identity(run: Run) -> dict[str, str]:
    return {"user_id": run["user_id"], "thread_id": run["thread_id"]}


def replay_run(machine: LearningMachine, run: Run, *, reward: bool) -> list[Request]:
    """Plays a recorded run through the middleware, learns from it, and returns what the model was sent."""
    messages = convert_to_messages(run["messages"])
    replies = [each for each in messages if each.type == "ai"]
    results = deque(each.text for each in messages if each.type == "tool")
    names = sorted({call["name"] for reply in replies for call in reply.tool_calls})
    model = ScriptedModel([*replies, "Done."])
    tools = [make_tool(name, lambda _: results.popleft()) for name in names]
    agent = create_agent(model, tools, middleware=[machine.middleware(agent=run["agent"], tools=False)])
    agent.invoke({"messages": [question(run)]}, {"configurable": identity(run)})
    machine.flush(timeout=None)
    if reward:
        machine.reward(run["reward"], **identity(run))
        machine.flush(timeout=None)
    return model.requests


def run_sql(database: Database, query: str) -> str:
    """SQLite. As in DuckDB or Postgres, the error for an unknown name hints at those that exist."""
    try:
        return str(database.execute(query))[:MAX_RESULT_CHARACTERS]
    except sqlite3.Error as error:
        schema, hint = database.schema(), ""
        if "no such table" in str(error):
            hint = f"Tables: {', '.join(schema)}"
        elif "no such column" in str(error):
            used = [table for table in schema if re.search(rf"\b{table}\b", query, re.I)]
            hint = "\n".join(f"Columns of {table}: {', '.join(schema[table])}" for table in used)
        return f"Error executing query: {error}\n{hint}".strip()


def attempts(messages: Sequence[BaseMessage]) -> list[tuple[str, str]]:
    """Each query of a run, with its result."""
    results = {each.tool_call_id: each.text for each in messages if each.type == "tool"}
    return [
        (str(call["args"].get("query", "")), results[call["id"]])
        for message in messages
        if message.type == "ai"
        for call in message.tool_calls
    ]


def reply_with_query(model: BaseChatModel, messages: Sequence[BaseMessage]) -> AIMessage:
    """The model's reply as JSON. One that runs into the limit on tokens counts as far as it got."""
    try:
        return model.invoke(messages, response_format=QUERY_FORMAT)
    except LengthFinishReasonError as error:
        usage = error.completion.usage
        tokens = UsageMetadata(
            input_tokens=usage.prompt_tokens,
            output_tokens=usage.completion_tokens,
            total_tokens=usage.total_tokens,
        )
        return AIMessage(error.completion.choices[0].message.content, usage_metadata=tokens)


def sql_agent(
    model: BaseChatModel,
    database: Database,
    *,
    system: str,
    tries: int = 1,
    machine: LearningMachine | None = None,
) -> Runnable:
    """An agent that calls `run_sql` until a query reads the data or `tries` are used up."""

    @wrap_model_call
    def force_calls(request: ModelRequest, handler: Callable[[ModelRequest], Any]) -> Any:
        messages = request.state["messages"]
        if any(answers(*attempt) for attempt in attempts(messages)):
            return AIMessage("Done.")
        made = sum(each.type == "ai" for each in messages)
        if made >= tries:
            return AIMessage("I have no answer.")
        if tries == 1:
            return handler(request.override(tool_choice="required"))
        # After an error a small model explains and never retries, even with `tool_choice`. A schema binds it.
        history = [(AIMessage if each.type == "ai" else HumanMessage)(each.text) for each in request.messages]
        reply = reply_with_query(model, [request.system_message, *history])
        call = {"name": "run_sql", "args": parse_partial_json(reply.text) or {}, "id": f"call_{made}"}
        return AIMessage(reply.text, tool_calls=[call], usage_metadata=reply.usage_metadata)

    learning = [machine.middleware(agent=database.name, tools=False)] if machine else []
    tool = make_tool("run_sql", lambda query: run_sql(database, query))
    return create_agent(model, [tool], system_prompt=system, middleware=[*learning, force_calls])


def model_parser(description: str | None, arms: Sequence[str]) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path, help="the folder with runs.jsonl and the databases' scripts")
    parser.add_argument("--model", required=True, help="provider:name, or a name on the server")
    parser.add_argument("--base-url", help="an OpenAI-compatible server")
    parser.add_argument("--arms", choices=arms, nargs="+", default=list(arms))
    parser.add_argument("--split", choices=("test", "tuning"), default="test")
    parser.add_argument("--max-tokens", type=int, default=200, help="raise it for a model that reasons")
    parser.add_argument("--answers", type=Path, help="a folder that keeps answers, so that a run resumes")
    parser.add_argument("--out", type=Path, help="a JSON file for every attempt")
    return parser


def connect(options: argparse.Namespace) -> BaseChatModel:
    server = {"model_provider": "openai", "base_url": options.base_url, "api_key": "none"}
    return init_chat_model(
        options.model,
        temperature=0,
        max_tokens=options.max_tokens,
        timeout=TIMEOUT_SECONDS,
        cache=AnswerCache(options.answers) if options.answers else None,
        **(server if options.base_url else {}),
    )
