"""`RunConfig`: whom a run is for, as the app or a LangChain config says."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from lg_learning.config import Settings
from lg_learning.errors import InvalidInputError
from lg_learning.integrations.langgraph_internals import Config, is_studio_user, runtime_context
from lg_learning.text.dates import time_zone
from lg_learning.types import TENANT_KEYS, Scope, normal_id, normal_tenant

READ_ONLY_KEY = "learning_read_only"
_INVALID_TENANT = "(invalid)"

# A new id needs a field on `RunConfig` and a place in one of these. The integrations go by these lists.
OWNER_IDS = ("tenant_id", "user_id")
"""The ids that say whose run it is. Code that names another owner is not part of the run."""
CONFIG_IDS = (*OWNER_IDS, "thread_id")
"""The ids that are read from a LangChain config, and that a nested task inherits."""
SCOPE_IDS = (*CONFIG_IDS, "agent")
"""The ids that make up a run's `Scope`."""


class RunConfig(NamedTuple):
    """What one source says about a run. A field that is `None` is left to the next source."""

    user_id: str | None = None
    thread_id: str | None = None
    agent: str | None = None
    thread_name: str | None = None
    read_only: bool = False
    tenant_id: str | None = None
    timezone: str | None = None

    @classmethod
    def of(
        cls, *, thread_name: object = None, read_only: bool = False, timezone: object = None, **ids: object
    ) -> "RunConfig":
        """Build one from the app's values. Raises `InvalidInputError` for a bad id or time zone."""
        checked = {name: normal_id(value, name) for name, value in ids.items()}
        checked["tenant_id"] = normal_tenant(ids.get("tenant_id"))
        title = None if thread_name is None else str(thread_name)
        zone = None if timezone is None else time_zone(str(timezone)).key
        return cls(**checked, thread_name=title, read_only=bool(read_only), timezone=zone)

    @classmethod
    def from_langchain(cls, *configs: Config | None, context: Any = None) -> "RunConfig":
        """Read server auth first, then `configurable`, `context` and metadata. An earlier config wins."""
        sources = _sources(configs, context)
        ids = {name: _first(sources, name) for name in CONFIG_IDS}
        ids["user_id"] = _authenticated_user(sources) or ids["user_id"]
        ids["tenant_id"] = _tenant(sources)
        config = cls.of(**ids, read_only=_says_read_only(sources))
        # The zone is checked when it is used, so that a bad one does not make the run anonymous.
        zone = _first(sources, "timezone")
        return config if zone is None else config._replace(timezone=str(zone))

    @classmethod
    def anonymous(cls, *configs: Config | None, context: Any = None) -> "RunConfig":
        """For configs with an id that is not valid. The run has no user, and never joins another tenant."""
        sources = _sources(configs, context)
        try:
            return cls.of(tenant_id=_tenant(sources), read_only=_says_read_only(sources))
        except InvalidInputError:
            return cls(tenant_id=_INVALID_TENANT, read_only=True)

    @classmethod
    def copied_from(cls, source: "RunConfig | Scope", names: Iterable[str]) -> "RunConfig":
        """One that holds only the named ids of `source`."""
        return cls(**{name: getattr(source, name) for name in names})

    def over(self, other: "RunConfig") -> "RunConfig":
        """This config, with what it leaves open taken from `other`."""
        merged: list[Any] = [own or fallback for own, fallback in zip(self, other, strict=True)]
        return RunConfig(*merged)

    def has_same_owner(self, other: "RunConfig") -> bool:
        return all(getattr(self, name) == getattr(other, name) for name in OWNER_IDS)

    def names_other_owner(self, other: "RunConfig") -> bool:
        """Whether this config gives an owner's id that `other` does not have."""
        return any(getattr(self, name) not in (None, getattr(other, name)) for name in OWNER_IDS)

    def shares_thread(self, other: "RunConfig") -> bool:
        return self.thread_id is not None and self.thread_id == other.thread_id

    def scope(self, settings: Settings, trace_id: str | None = None) -> Scope:
        return settings.scope(**{name: getattr(self, name) for name in SCOPE_IDS}, trace_id=trace_id)


def _sources(configs: tuple[Config | None, ...], context: Any) -> list[Any]:
    sources = []
    for config in filter(None, configs):
        # LangChain reads unknown keys at the top of a config as `configurable`.
        sources += [
            config.get("configurable"),
            config,
            context,
            runtime_context(config),
            config.get("metadata"),
        ]
    return [source for source in sources if source is not None]


def _get(source: Any, key: str) -> Any:
    if type(source) is dict or isinstance(source, Mapping):
        return source.get(key)
    return getattr(source, key, None)


def _first(sources: list[Any], key: str) -> Any:
    for source in sources:
        if (value := _get(source, key)) is not None and value != "":
            return value
    return None


def _authenticated_user(sources: list[Any]) -> Any:
    user = _first(sources, "langgraph_auth_user")
    if is_studio_user(user):  # A developer, who may act as any user.
        return None
    return (None if user is None else _get(user, "identity")) or _first(sources, "langgraph_auth_user_id")


def _tenant(sources: list[Any]) -> Any:
    """The tenant of the authenticated user, which no request can override, or else the first one named."""
    user = _first(sources, "langgraph_auth_user")
    for where in ([] if user is None or is_studio_user(user) else [user], sources):
        for key in TENANT_KEYS:
            if (value := _first(where, key)) is not None:
                return value
    return None


def _says_read_only(sources: list[Any]) -> bool:
    values = (_get(source, READ_ONLY_KEY) for source in sources)
    return any(value and str(value).lower() not in ("false", "0", "no") for value in values)
