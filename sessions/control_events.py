"""Events that steer a session from the side. The model sees none of them."""

from typing import Literal

from turnlog.sessions.blocks import Attachment, Block, Count, NonEmpty
from turnlog.sessions.events import Event, WithBlocks, stored

Mode = Literal["queue", "follow_up", "steer"]
GoalStatus = Literal["active", "paused", "done", "blocked", "cleared"]


class Aside(Event, frozen=True):
    aside = True


@stored
class Submitted(WithBlocks, frozen=True, tag="inbox/added"):
    """A message that waits for its turn."""

    aside = True

    blocks: tuple[Block, ...]
    id: NonEmpty
    mode: Mode = "queue"
    receipts: tuple[str, ...] = ()


@stored
class Unqueued(Aside, frozen=True, tag="inbox/removed"):
    id: NonEmpty


@stored
class Steered(Aside, frozen=True, tag="inbox/steered"):
    id: NonEmpty


@stored
class CancelAsked(Aside, frozen=True, tag="turn/cancel"):
    pass


@stored
class TakenOver(Event, frozen=True, tag="turn/taken"):
    """The last owner did not let go. It is no aside, so that owner's next append conflicts."""


@stored
class ApprovalAsked(Event, frozen=True, tag="approval/asked"):
    call_id: NonEmpty


@stored
class ApprovalDecided(Aside, frozen=True, tag="approval/decided"):
    call_id: NonEmpty
    allowed: bool
    reason: str = ""


@stored
class CommandRan(Aside, frozen=True, tag="command/ran"):
    line: str
    answer: str


@stored
class PlanMode(Aside, frozen=True, tag="plan/changed"):
    on: bool


@stored
class Goal(Aside, frozen=True, tag="goal/changed"):
    objective: str
    status: GoalStatus = "active"
    rounds: Count = 0
    submission: str = ""
    """The message that states it. No report counts until that has been taken."""


@stored
class ModelChosen(Aside, frozen=True, tag="model/chosen"):
    """Holds for as long as the session is run by an agent whose own model is `instead_of`."""

    choice: str
    instead_of: str
    at: str = ""
    """An earlier choice of endpoint or provider, which a bare model's name keeps."""


@stored
class CompactionAsked(Aside, frozen=True, tag="compaction/asked"):
    focus: str = ""
    dropped: bool = False
    """There turned out to be nothing to compact."""


@stored
class ChildStarted(Aside, frozen=True, tag="child/started"):
    name: NonEmpty
    stream: NonEmpty


@stored
class FilesGranted(WithBlocks, frozen=True, tag="files/granted"):
    """Files of its parent that a child's tools may open."""

    aside = True

    blocks: tuple[Attachment, ...]
