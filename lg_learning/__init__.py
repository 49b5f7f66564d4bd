"""Make LangChain and LangGraph agents learn from their runs."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from lg_learning.attach.openai import instrument_openai
    from lg_learning.attach.track import track_tool
    from lg_learning.errors import (
        ConfigurationError,
        EmbeddingError,
        ExtractionError,
        FormatVersionError,
        InvalidInputError,
        LearningError,
        LimitError,
        NotFoundError,
        StorageError,
    )
    from lg_learning.learning.queue.jobs import Backlog
    from lg_learning.machine import LearningMachine
    from lg_learning.recall.context import Context, Hit
    from lg_learning.records import Record
    from lg_learning.settings import ExtractionConfig
    from lg_learning.stores.configs import (
        EntityMemoryConfig,
        LearnedKnowledgeConfig,
        SessionContextConfig,
        UserMemoryConfig,
        UserProfileConfig,
    )
    from lg_learning.stores.declaration import LearningMode, Store
    from lg_learning.trace import Trace

__all__ = [
    "Backlog",
    "ConfigurationError",
    "Context",
    "EmbeddingError",
    "EntityMemoryConfig",
    "ExtractionConfig",
    "ExtractionError",
    "FormatVersionError",
    "Hit",
    "InvalidInputError",
    "LearnedKnowledgeConfig",
    "LearningError",
    "LearningMachine",
    "LearningMode",
    "LimitError",
    "NotFoundError",
    "Record",
    "SessionContextConfig",
    "StorageError",
    "Store",
    "Trace",
    "UserMemoryConfig",
    "UserProfileConfig",
    "instrument_openai",
    "track_tool",
]

# Names are loaded on first use, so that the command line starts quickly.
_HOMES = {
    "attach.openai": ("instrument_openai",),
    "attach.track": ("track_tool",),
    "errors": (
        "ConfigurationError",
        "EmbeddingError",
        "ExtractionError",
        "FormatVersionError",
        "InvalidInputError",
        "LearningError",
        "LimitError",
        "NotFoundError",
        "StorageError",
    ),
    "learning.queue.jobs": ("Backlog",),
    "machine": ("LearningMachine",),
    "recall.context": ("Context", "Hit"),
    "records": ("Record",),
    "settings": ("ExtractionConfig",),
    "stores.configs": (
        "EntityMemoryConfig",
        "LearnedKnowledgeConfig",
        "SessionContextConfig",
        "UserMemoryConfig",
        "UserProfileConfig",
    ),
    "stores.declaration": ("LearningMode", "Store"),
    "trace": ("Trace",),
}


def __getattr__(name: str) -> object:
    for home, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"{__name__}.{home}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
