"""GPU leases, a guard against intruders, a watchdog for workers, shared memory that cannot leak,
and a mutex that survives any death.

    with gpudibs.lease(2, wait="10m") as lease:
        with gpudibs.guard(lease, on_intruder="error") as guard:
            benchmark()
    print(guard.verdict)

PYTEST_DONT_REWRITE, or pytest would warn whenever this had been imported before it starts.
"""

import typing

from ._errors import (
    Error,
    IsolationError,
    IsolationWarning,
    RuntimeStarted,
    Timeout,
    Unavailable,
    UsageError,
    WorkerDied,
)
from ._guard import Guard, guard
from ._lease import Lease, lease
from ._library import library as _load
from ._monitor import Monitor, snapshot
from ._mutex import Mutex
from ._records import Claim, Event, Gpu, GpuUse, Process, Report, Snapshot
from ._segment import Segment, reclaim_segments
from ._workers import Workers, register_segment, unregister_segment, worker_init

__all__ = [
    "Claim",
    "Error",
    "Event",
    "Gpu",
    "GpuUse",
    "Guard",
    "IsolationError",
    "IsolationWarning",
    "Lease",
    "Monitor",
    "Mutex",
    "Process",
    "Report",
    "RuntimeStarted",
    "Segment",
    "Snapshot",
    "Timeout",
    "Unavailable",
    "UsageError",
    "WorkerDied",
    "Workers",
    "guard",
    "lease",
    "reclaim_segments",
    "register_segment",
    "snapshot",
    "unregister_segment",
    "worker_init",
]

__version__: str

# Tracebacks then show the public names.
for _error in Error, *Error.__subclasses__(), IsolationWarning:
    _error.__module__ = __name__


# Type checkers would take it to allow any name.
if not typing.TYPE_CHECKING:

    def __getattr__(name):
        if name == "__version__":
            return _load().gpudibs_version().decode()
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
