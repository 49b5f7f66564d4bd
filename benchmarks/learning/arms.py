"""The arms that need no other library. Each turns the teaching runs into a `Setup`."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from tempfile import TemporaryDirectory

from langchain.agents import create_agent
from langchain_core.embeddings import Embeddings
from langchain_core.language_models import BaseChatModel

from benchmarks.learning.conventions import Convention
from benchmarks.learning.scoring import Setup
from benchmarks.learning.teaching import SYSTEM_PROMPT, TeachingRun
from lg_learning import ExtractionConfig, LearningMachine
from lg_learning.testing import ScriptedModel

PERSONAL_STORES = ("user_profile", "user_memory", "session_context", "entity_memory")


@dataclass(frozen=True)
class Schooling:
    """What every arm is given."""

    conventions: Sequence[Convention]
    runs: Sequence[TeachingRun]
    learner: BaseChatModel
    embeddings: Embeddings


@contextmanager
def no_learning(_: Schooling) -> Iterator[Setup]:
    yield Setup()


@contextmanager
def documented(_: Schooling) -> Iterator[Setup]:
    yield Setup(documented=True)


@contextmanager
def ours(given: Schooling, *, with_learner: bool) -> Iterator[Setup]:
    """The machine's defaults, but for the patience that a slow model needs and no retry of its failures.

    The personal stores are off with a learner: scored users are new, and a small model fills its answer
    with them before it gets to the lessons.
    """
    model = given.learner if with_learner else None
    stores = dict.fromkeys(PERSONAL_STORES, not with_learner)
    extraction = ExtractionConfig(timeout=900, max_calls=1)
    tools = [each.as_tool() for each in given.conventions]
    with (
        TemporaryDirectory() as folder,
        LearningMachine(
            model,
            storage=folder,
            embeddings=given.embeddings,
            extraction=extraction,
            recall_timeout=60,
            **stores,
        ) as machine,
    ):
        for run in given.runs:
            replay = ScriptedModel([message for message in run.messages if message.type == "ai"])
            agent = create_agent(
                replay, tools, system_prompt=SYSTEM_PROMPT, middleware=[machine.middleware()]
            )
            who = {"user_id": run.user_id, "thread_id": "1"}
            agent.invoke({"messages": run.messages[:1]}, {"configurable": who})
            left = machine.flush(timeout=None)
        yield Setup(
            middleware=[machine.middleware()],
            machine=machine,
            learned=[lesson.text for lesson in machine.learnings.list() if lesson.shared],
            errors=["the learner gave no usable answer"] * left.failed,
        )
