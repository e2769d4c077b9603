"""Where a call into the package comes from."""

from __future__ import annotations

import opcode
import sys
from types import FrameType
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from asyncio import Task

_WITH = "SETUP_WITH", "BEFORE_WITH", "COPY LOAD_SPECIAL"  # Python 3.9, 3.11 and 3.14.


def _outside_frame() -> FrameType:
    frame = sys._getframe()
    while frame.f_globals.get("__package__") == __package__ and frame.f_back:
        frame = frame.f_back
    return frame


def place() -> tuple[str, int]:
    """The file and the line, for a warning."""
    frame = _outside_frame()
    return frame.f_code.co_filename, frame.f_lineno


def is_subject_of_with() -> bool:
    """Whether the result goes straight to a with statement. In doubt, it does not."""
    frame = _outside_frame()
    following = frame.f_code.co_code[frame.f_lasti + 2 :: 2][:16]
    names = [name for code in following if (name := opcode.opname[code]) != "CACHE"]
    return " ".join(names).replace("EXTENDED_ARG ", "").startswith(_WITH)


def current_task() -> Task[object] | None:
    """Without importing asyncio, which is slow."""
    tasks = sys.modules.get("asyncio.tasks")
    try:
        task: Task[object] | None = tasks.current_task() if tasks else None
    except (AttributeError, RuntimeError):  # It is being imported, or no loop runs.
        return None
    return task
