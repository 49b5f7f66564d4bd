"""The JSON API's requests and responses. They validate each request, and give the OpenAPI description."""

from datetime import UTC, datetime
from typing import Annotated, Any, Literal
from uuid import UUID

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field, StrictBool, StrictInt, StrictStr

MAX_TOOL_CALLS = 10_000

_Id = StrictStr | StrictInt | None
_Score = Annotated[float, Field(ge=0, le=1, strict=True)]
_Time = Annotated[AwareDatetime, Field(ge=datetime(1970, 1, 1, tzinfo=UTC))]
_Name = Annotated[str, Field(min_length=1)]


class ApiModel(BaseModel):
    # A misspelt `user_id` must not make a run anonymous.
    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True)


class AgentRequest(ApiModel):
    name: _Name
    system_prompt: str = ""
    tools: list[str | dict[str, Any]] = []
    """Names, or definitions in OpenAI's, Anthropic's or MCP's form."""
    mcp: Any = None
    model: Any = None
    """The model's name or settings."""


class AgentResponse(ApiModel):
    name: str
    definition_id: str


class _OfUser(ApiModel):
    tenant_id: _Id = None
    user_id: _Id = None
    thread_id: _Id = None


class TaskIds(_OfUser):
    task_id: UUID
    """Made by the client, and the same in each request about the task. It becomes the trace's id."""
    agent: str | None = None


class ContextRequest(TaskIds):
    input: Any = None
    """What the user said: a text, or the conversation's messages."""
    tools: list[str] | None = None
    """The names of the tools on offer. Lessons about other tools are left out."""


class _WithReceipt(ApiModel):
    receipt: str
    """Send it back in the task's `receipts`, so that what the task was told counts as shown."""


class ContextResponse(_WithReceipt):
    text: str
    """All that was recalled, to put in the prompt."""
    stable: str
    """The part that does not depend on the input."""
    relevant: str
    """The part that does."""


class LearningsRequest(TaskIds):
    min_confidence: _Score = 0.0


class Learning(ApiModel):
    learning_id: int
    learning_key: str
    learning: str
    expected_outcome: str
    basis: str
    confidence: float | None
    status: str
    agent_id: str
    created_at: str
    updated_at: str


class LearningsResponse(_WithReceipt):
    active: list[Learning]
    """Best first."""
    updated_at: str | None


class ReportedToolCall(ApiModel):
    name: _Name
    input: Any = None
    output: Any = None
    error: Any = None
    """What went wrong, or `true` if the output says so. Without it, the output is judged as in Python."""
    cancelled: StrictBool = False
    """Whether the task ended before the call did."""
    started_at: _Time | None = None
    seconds: Annotated[float, Field(ge=0, le=1e7, strict=True)] = 0.0


class TaskRequest(TaskIds):
    receipts: list[str]
    """The receipt of each context and list of learnings that the task used. Empty if it used none."""
    thread_name: str | None = None
    timezone: str | None = None
    """The user's time zone, such as Asia/Tokyo, in which the learner reads "tomorrow"."""
    input: Any = None
    output: Any = None
    tool_calls: Annotated[list[ReportedToolCall], Field(max_length=MAX_TOOL_CALLS)] = []
    """In the order in which they began."""
    error: str | None = None
    """Why the task as a whole failed."""
    reward: _Score | None = None
    reward_reason: str | None = None
    started_at: _Time | None = None
    ended_at: _Time | None = None


class TaskResponse(ApiModel):
    trace_id: str
    status: Literal["stored", "duplicate", "forgotten"]
    """`duplicate`: an earlier try stored it. `forgotten`: its user was erased after it began."""


class RewardRequest(_OfUser):
    score: _Score
    trace_id: str | None = None
    """A task's id, or an OpenTelemetry trace's in hex. Without it, the whole thread is scored."""
    reason: str | None = None


class RewardResponse(ApiModel):
    pass


class ErrorResponse(ApiModel):
    message: str
