"""Writes what a library stores from the benchmark's conversations to a file, which score.py scores.

python benchmarks/extraction/run.py lg_learning ours.json --model smollm3 --base-url http://127.0.0.1:8080/v1

Run `mem0` and `langmem` with the Python of an environment that has them. Each library has its default prompt
and schema. Every conversation starts with an empty memory, so the embeddings play no part. Conversations that
are in the file already are skipped.
"""

import argparse
import json
import os
import re
import sys
import uuid
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

from langchain_core.embeddings import DeterministicFakeEmbedding
from langchain_core.messages.tool import tool_call
from langchain_core.outputs import ChatResult
from langchain_openai import ChatOpenAI

DAY = "2025-03-04"
Messages = list[dict[str, str]]


def lg_learning(messages: Messages, base_url: str, llm: dict[str, Any]) -> Iterator[str]:
    from lg_learning import ExtractionConfig, LearningMachine

    model = ChatOpenAI(**llm, base_url=base_url, timeout=None, max_retries=0)
    options: dict[str, Any] = {
        "embeddings": DeterministicFakeEmbedding(size=64),
        "extraction": ExtractionConfig(timeout=7200, max_calls=1),
    }
    with TemporaryDirectory() as folder, LearningMachine(model, storage=folder, **options) as machine:
        [trace] = machine.remember(messages, user_id="u1", thread_id="1", at=f"{DAY}T10:00:00Z")
        if left := machine.flush(timeout=None):
            print(f"    {left.last_failure}", file=sys.stderr)
        for item in getattr(machine.traces.get(trace.id), "dropped", ()):  # Older releases keep none.
            print(f"    dropped from {item.store}: {item.text}: {item.reason}")
        for each in machine.stores.values():
            if each.store.personal and each.store.subject != "conversation":  # A summary is no fact.
                for record in each.list(user_id="u1"):
                    yield from statements(each.store.key, record.data)


def statements(key: tuple[str, ...] | None, data: dict[str, Any]) -> list[str]:
    """One of our records as the separate things that it asserts."""
    from lg_learning.stores import patching

    if key is None:
        return [data["text"]]
    parts = patching.parts({field: value for field, value in data.items() if field not in key})
    if not key:
        return list(parts.values())
    # What kind of thing it is rides with each statement, as it does in recall.
    name, kind = " ".join(str(data[field]) for field in key), parts.pop("kind", "").removeprefix("kind: ")
    return [f"{name} ({kind}) {part}" for part in parts.values() or [""]]


def mem0(messages: Messages, base_url: str, llm: dict[str, Any]) -> Iterator[str]:
    from mem0 import Memory

    with TemporaryDirectory() as folder:
        vectors = {"path": f"{folder}/vectors", "embedding_model_dims": 64}
        memory = Memory.from_config(
            {
                "llm": {"provider": "openai", "config": {**llm, "openai_base_url": base_url}},
                "embedder": {
                    "provider": "langchain",
                    "config": {"model": DeterministicFakeEmbedding(size=64)},
                },
                "vector_store": {"provider": "qdrant", "config": vectors},
                "history_db_path": f"{folder}/history.db",
            }
        )
        memory.llm.client = memory.llm.client.with_options(timeout=None, max_retries=0)
        # Its prompt holds today's date, and the open-source client takes no other.
        with closing(memory.vector_store.client), patch("mem0.configs.prompts._resolve_dates") as dates:
            dates.return_value = DAY, DAY
            try:
                memory.add(messages, user_id="ann")
            except AttributeError as error:  # An item of the model's answer was not an object.
                print(f"mem0 raised: {error}", flush=True)
            yield from (each["memory"] for each in memory.get_all(filters={"user_id": "ann"})["results"])


class UntaggedCalls(ChatOpenAI):
    """Also reads tool calls that a small model wrote as plain JSON, which the server passes on as text."""

    def _create_chat_result(self, *arguments: Any, **options: Any) -> ChatResult:
        result = super()._create_chat_result(*arguments, **options)
        reply: Any = result.generations[0].message
        for match in re.finditer(r'\{\s*"name"', reply.text):
            with suppress(ValueError, KeyError):
                call, _ = json.JSONDecoder(strict=False).raw_decode(reply.text, match.start())
                reply.tool_calls.append(
                    tool_call(name=call["name"], args=call["arguments"], id=f"c{match.start()}")
                )
        return result


def langmem(messages: Messages, base_url: str, llm: dict[str, Any]) -> Iterator[str]:
    from langgraph.store.memory import InMemoryStore
    from langmem import create_memory_store_manager

    store = InMemoryStore(index={"embed": DeterministicFakeEmbedding(size=64), "dims": 64})
    model = UntaggedCalls(**llm, base_url=base_url, timeout=None, max_retries=0)
    manager = create_memory_store_manager(model, namespace=("memories",), store=store)
    # Its prompt holds a random id, which would make each run's answers differ.
    with patch("langmem.knowledge.extraction.uuid", wraps=uuid) as ids:
        ids.uuid4.side_effect = (uuid.UUID(int=0x3F2B8C1E9A7D4E56B0C4D1A2E5F60000 + n) for n in range(1000))
        manager.invoke({"messages": messages})
    yield from (each.value["content"]["content"] for each in store.search(("memories",), limit=100))


LIBRARIES = {"lg_learning": lg_learning, "mem0": mem0, "langmem": langmem}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("library", choices=LIBRARIES)
    parser.add_argument("output", type=Path, help="the JSON file for each conversation's statements")
    parser.add_argument("--model", required=True)
    parser.add_argument("--base-url", required=True, help="an OpenAI-compatible server")
    parser.add_argument("--max-tokens", type=int, default=2000, help="high enough that answers end")
    parser.add_argument("--conversations", type=Path, default=Path(__file__).with_name("conversations.jsonl"))
    options = parser.parse_args()
    llm = {"model": options.model, "temperature": 0, "max_tokens": options.max_tokens}
    llm["api_key"] = os.environ.get("OPENAI_API_KEY", "none")
    stored = json.loads(options.output.read_text("utf-8")) if options.output.exists() else {}
    with TemporaryDirectory() as folder:
        os.environ.update(MEM0_TELEMETRY="False", MEM0_DIR=folder, LANGSMITH_TRACING="false")
        os.environ.pop("OPENROUTER_API_KEY", None)  # mem0 would prefer it to the given server.
        for case in map(json.loads, options.conversations.read_text("utf-8").splitlines()):
            if case["id"] not in stored:
                roles = ("user", "assistant")
                messages = [{"role": roles[at % 2], "content": text} for at, text in enumerate(case["turns"])]
                print(case["id"], flush=True)
                stored[case["id"]] = list(LIBRARIES[options.library](messages, options.base_url, llm))
                options.output.write_text(json.dumps(stored, ensure_ascii=False, indent=1), "utf-8")


if __name__ == "__main__":
    main()
