"""What long-lived processes hold, and whether it grows."""

import collections
import contextlib
import os
import re
from pathlib import Path

# Room for a sampler that was down early on, a worker's pidfd, and pages that are touched late.
# Also for glibc's cache of freed blocks, which fills slowly. To rule that out, set
# GLIBC_TUNABLES=glibc.malloc.tcache_count=0.
SLACK = {"descriptors": 4, "mappings": 4, "tasks": 2, "KiB": 256}
PARTS = 6


def children_of(pid):
    tasks = Path(f"/proc/{pid}/task").iterdir()
    return [int(child) for task in tasks for child in (task / "children").read_text().split()]


def helpers_of(pid):
    """The names of its keeper, sampler and so on, by pid."""
    found = {}
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        for child in children_of(pid):
            name = Path(f"/proc/{child}/comm").read_text().strip()
            if name.startswith("gpudibs-") and name != "gpudibs-sim":
                found.update({child: name.partition("-")[2], **helpers_of(child)})
    return found


def holdings(pid):
    status = Path(f"/proc/{pid}/status").read_text()
    return {
        "descriptors": len(os.listdir(f"/proc/{pid}/fd")),
        "mappings": Path(f"/proc/{pid}/maps").read_text().count("\n"),
        "tasks": len(os.listdir(f"/proc/{pid}/task")) + len(children_of(pid)),
        "KiB": sum(map(int, re.findall(r"(?:RssAnon|VmSwap):\s*(\d+)", status))),
    }


class Growth:
    def __init__(self):
        self.series = collections.defaultdict(list)

    def measure(self, name, pid):
        for each, role in {pid: "", **helpers_of(pid)}.items():
            with contextlib.suppress(FileNotFoundError, ProcessLookupError):
                if (held := holdings(each))["KiB"]:
                    self.series[f"{name} {role}".strip(), each].append(held)

    def rows(self):
        """A leak raises the least that is held. The first part of each life is its warming up."""
        longest = max(map(len, self.series.values()))
        for (name, _), series in self.series.items():
            if (part := len(series) // PARTS) and len(series) >= longest // 4:
                for what in SLACK:
                    values = [held[what] for held in series]
                    starts = part, 3 * part, len(values) - part
                    yield name, what, *(min(values[start : start + part]) for start in starts)

    def complaints(self):
        """One step, such as a second thread's stack and arena, is no leak: a leak goes on."""
        return [
            f"{what} of {name} grew from {early} to {late}"
            for name, what, early, middle, late in self.rows()
            if min(middle - early, late - middle) > SLACK[what] / 2
        ]
