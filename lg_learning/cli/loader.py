"""Opens the machine that a command works on: the app's own with --machine, or else a default one."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path
from pkgutil import resolve_name
from threading import Event
from typing import Any

from lg_learning.api import status
from lg_learning.api.status import AgentSummary
from lg_learning.cli.output import note
from lg_learning.config import Settings
from lg_learning.errors import ConfigurationError, NotFoundError
from lg_learning.machine import LearningMachine
from lg_learning.stores.definitions import EntityMemoryConfig, LearnedKnowledgeConfig
from lg_learning.types import LESSONS, Record

_STORAGE_VARIABLE = "LG_LEARNING_STORAGE"
_SHAREABLE = (EntityMemoryConfig, LearnedKnowledgeConfig)


@dataclass(frozen=True)
class LoadedMachine:
    """A command's machine. A default machine refuses work that needs settings which only the app has."""

    machine: LearningMachine
    agents: list[AgentSummary] = field(default_factory=list)
    """Without --machine, the agents whose stored settings restrict the command."""

    def require(self, work: str, *patterns: str) -> None:
        """Refuse the work if an app has customised a setting that matches one of the glob patterns."""
        names = {name for agent in self.agents for name in agent.setup or ()}
        if lacking := {name for name in names if any(fnmatchcase(name, each) for each in patterns)}:
            raise _refusal(work, lacking)

    @contextmanager
    def while_apps_have_defaults(self, work: str, stop: Event) -> Iterator[None]:
        """Guard long-running work: stop it as soon as an app with custom settings uses the store."""
        self.require(work, "*")
        lacking: set[str] = set()

        def check(names: set[str]) -> None:
            if names:
                lacking.update(names)
                stop.set()
                raise _refusal(work, names)

        status.check_setups_on_each_write(self.machine._db, self.machine.settings.project, check)
        yield
        if lacking:
            raise _refusal(work, lacking)

    def permit(self, change: str, record: Record | None) -> None:
        """Refuse a change that needs the app's schema or mask. This is the dashboard's guard too."""
        store, name = (record.store, f"record {record.id}") if record else (LESSONS, "a lesson")
        if change in ("add", "edit"):
            self.require(f"{change.title()}ing {name}", f"{store}.schema", "mask")
        elif change == "approve" or (record and store not in self.machine.stores):
            self.require(f"Changing {name}", f"{store}.schema")
        elif change == "explain":
            self.require("Storing a reason", "mask")


def _refusal(work: str, settings: set[str]) -> ConfigurationError:
    names = ", ".join(sorted(settings))
    return ConfigurationError(f"{work} needs the app's own settings ({names}). Give --machine module:attr.")


@contextmanager
def open_machine(
    storage: str | None,
    machine: str | None,
    project: str | None = None,
    agent: str | None = None,
    *,
    create: bool = False,
    any_project: bool = False,
    **options: Any,
) -> Iterator[LoadedMachine]:
    """Open a machine for the length of a command. `options` apply only to a default machine."""
    if storage == "":  # As from a shell variable that is not set. The default would be the wrong store.
        raise ConfigurationError("--storage is empty. Give a folder or a postgresql:// URL.")
    opened = (
        LoadedMachine(_load(machine, storage, project))
        if machine
        else _default_machine(storage, project, agent, any_project, options)
    )
    try:
        if not (create or opened.machine.has_store()):
            place = opened.machine.summary()["storage"]
            raise NotFoundError(f"There is no store at {place}. Name its folder or URL with --storage.")
        yield opened
    finally:
        opened.machine.close(timeout=0)


def learner_model(name: str | None, provider: str | None, base_url: str | None, timeout: float) -> Any:
    """The chat model that --model, --provider and --base-url name, or `None`."""
    if name is None:
        if provider or base_url:
            raise ConfigurationError("--provider and --base-url need --model.")
        return None
    from lg_learning.extraction.provider import build_model

    if base_url and not provider and ":" not in name:
        provider = "openai"
    if base_url and "openai" in (provider, name.partition(":")[0]):
        os.environ.setdefault("OPENAI_API_KEY", "unused")  # A local server needs none, but the client does.
    return build_model(
        name.removeprefix(f"{provider}:"), timeout=timeout, provider=provider, base_url=base_url
    )


def _default_machine(
    storage: str | None, project: str | None, agent: str | None, any_project: bool, options: dict[str, Any]
) -> LoadedMachine:
    def make(**more: Any) -> LearningMachine:
        return LearningMachine(storage=storage, record_only=True, keep_embedder=True, **more)

    with make() as probe:
        stored = probe.has_store()
        project = _chosen_project(project, probe.projects() if stored else [], any_project)
    with make(project=project) as probe:
        agents = probe.agents() if stored else []
    # An agent that stored no settings, such as a subagent, is restricted by those of all the others.
    binding = [each for each in agents if each.name == agent and each.setup is not None] or agents
    for config in _SHAREABLE:
        namespaces = {
            each.setup.get(f"{config.base.name}.namespace") for each in binding if each.setup is not None
        }
        if len(namespaces) == 1:
            options[config.base.name] = config(namespace=namespaces.pop())
    active = [each for each in agents if each.traces or each.lessons] or agents
    agent = agent or (active[0].name if len(active) == 1 else Settings.agent)
    return LoadedMachine(make(project=project, agent=agent, **options), binding)


def _chosen_project(asked: str | None, projects: list[str], any_project: bool) -> str:
    if asked:
        if projects and asked not in projects:
            note(f"Project {asked} has no data here yet. The store has {', '.join(projects)}.")
        return asked
    if len(projects) == 1:
        return projects[0]
    if projects and not any_project:
        if Settings.project not in projects:
            raise ConfigurationError(f"The store has the projects {', '.join(projects)}. Give --project.")
        note(f"Using project {Settings.project}, of {', '.join(projects)}. Choose with --project.")
    return Settings.project


def _load(name: str, storage: str | None, project: str | None) -> LearningMachine:
    if storage:
        os.environ[_STORAGE_VARIABLE] = storage  # For an app that leaves its storage to the environment.
    module, _, attribute = name.rpartition(":")
    if not (module and attribute):
        raise ConfigurationError(f"--machine takes module:attr, as myapp.agent:machine, not {name!r}.")
    folder = Path(module).parent if module.endswith(".py") else Path()
    sys.path.insert(0, str(folder.absolute()))
    try:
        with redirect_stdout(sys.stderr):  # What the app prints must not spoil --json or an export.
            found = resolve_name(f"{Path(module).stem if module.endswith('.py') else module}:{attribute}")
            machine = found() if callable(found) else found
    except Exception as error:
        raise ConfigurationError(f"Cannot load {name}: {type(error).__name__}: {error}") from error
    if not isinstance(machine, LearningMachine):
        raise ConfigurationError(f"{name} is a {type(machine).__name__}, not a LearningMachine.")
    if storage:
        own, asked = (each.summary()["storage"] for each in (machine, LearningMachine(storage=storage)))
        if os.path.realpath(own) != os.path.realpath(asked):
            raise ConfigurationError(f"{name} keeps its data at {own}, not at {asked}.")
    if project not in (None, machine.settings.project):
        raise ConfigurationError(f"{name} is of project {machine.settings.project!r}, not {project!r}.")
    if machine._setup is not None:  # This is known to be the app, so a setting that it lacks is gone.
        status.store_setup_on_first_write(machine._db, machine.settings, machine._setup, replace=True)
    return machine
