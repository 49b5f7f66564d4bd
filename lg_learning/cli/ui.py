"""`lg-learning ui`."""

import json
import time
from contextlib import suppress
from threading import Thread
from typing import TYPE_CHECKING, Annotated

from typer import Option, launch

from lg_learning.cli.command import Call, command
from lg_learning.cli.options import Agent
from lg_learning.cli.output import note
from lg_learning.errors import LearningError

if TYPE_CHECKING:
    from lg_learning.cli.opening import Opened


@command
def ui(
    call: Call,
    port: Annotated[int, Option(min=0, max=65535, metavar="N", help="The port. 0 takes a free one.")] = 0,
    browser: Annotated[bool, Option("--open", help="Also open it in your browser.")] = False,
    agent: Agent = None,
) -> None:
    """Serve the dashboard on this machine, until Ctrl-C. Needs the ui extra."""
    from lg_learning.dashboard import Dashboard

    opened = call.open(agent)
    with Dashboard(opened.machine, port=port, guard=opened.permit) as dashboard, suppress(KeyboardInterrupt):
        print(json.dumps({"url": dashboard.url}) if call.as_json else dashboard.url, flush=True)
        note(
            "The dashboard is at that address. Whoever has it can read and change the store. Ctrl-C stops it."
        )
        Thread(target=_load_embedder, args=(opened,), daemon=True).start()
        if browser:
            launch(dashboard.url)
        while True:
            time.sleep(3600)


def _load_embedder(opened: "Opened") -> None:
    """So that the playground's first answer is as quick as the rest."""
    with suppress(LearningError):
        for user in opened.machine.users(limit=1):
            opened.machine.recall("hello", user_id=user.id)
