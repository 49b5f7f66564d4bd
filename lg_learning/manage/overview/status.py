"""How a machine is set up, and how it is doing."""

from dataclasses import dataclass
from typing import Any

from lg_learning.learning.queue.jobs import Backlog
from lg_learning.parts import Parts
from lg_learning.storage.sql.migrations import format_version


@dataclass(frozen=True)
class Status:
    storage: str
    format_version: int
    queue: Backlog
    index: dict[str, Any]
    counters: dict[str, int]
    """What this process has dropped, failed at or deferred."""


def status(parts: Parts) -> Status:
    return Status(
        str(parts.db),
        format_version(),
        parts.worker.backlog(),
        parts.recaller.health(),
        parts.faults.counts,
    )


def summary(parts: Parts) -> dict[str, str]:
    """The set-up in words. It opens nothing."""
    settings, model = parts.settings, parts.settings.model
    if model is None:
        extraction = "off (no model)"
    else:
        extraction = (
            model if isinstance(model, str) else getattr(model, "model_name", None) or type(model).__name__
        )
    return {
        "agent": settings.agent,
        "project": settings.project,
        "storage": str(parts.db),
        "extraction": extraction,
        "stores": ", ".join(f"{store.name} ({store.mode})" for store in parts.engine.stores.values())
        or "none",
    }
