"""Large trees and storms of forks leave nothing behind, and flood neither report nor output."""

from collections import Counter

import pytest
from harness import IN_GUEST, is_running
from mortal import WAYS, Mortuary, deaths
from supervised import sh

# Emulation makes a fork fifty times as slow.
TREE = 150 if IN_GUEST else 1000
STORM = 100 if IN_GUEST else 10_000
# Of each kind.
EVENTS_MAX, LINES_MAX = 500, 30
PATIENCE_S = 300

# Ten branches of blocked subshells, all of which the first process leaves behind.
GROW = f"""
mkfifo grown never
exec 3<>grown 4<>never
leaf() {{ read line <&4; }}
branch() {{
    i=1; while [ $i -lt {TREE // 10} ]; do leaf & echo $!; i=$((i + 1)); done
    echo >&3; leaf
}}
for b in 0 1 2 3 4 5 6 7 8 9; do branch & echo $!; done
for b in 0 1 2 3 4 5 6 7 8 9; do read line <&3; done
"""
CRASH = "cd -P /proc/self; kill -SEGV ${PWD##*/}"


def storm(life):
    loop = f"while [ $i -lt {STORM} ]; do ({life}); i=$((i + 1)); done"
    return sh(f"ulimit -c 0; exec 2>/dev/null; i=0; {loop}; exit 1")


@pytest.fixture
def machine(simulate):
    return simulate("1xh100")


def check_bounds(front):
    report = front.report
    kinds = Counter(event["kind"] for event in report["events"])
    assert max(kinds.values(), default=0) <= EVENTS_MAX
    assert report["events_omitted"] == sum(report["events_omitted_by_kind"].values())
    assert len(front.err.splitlines()) <= (LINES_MAX + 2) * len(kinds)
    return kinds


@pytest.mark.parametrize(("way", "files"), [*((way, None) for way in WAYS), ("unshared", 256)])
def test_nothing_is_left_of_a_large_tree(machine, way, files):
    jobs = Mortuary(machine, way)
    if files:
        jobs.prefix += sh(f'ulimit -n {files}; exec "$0" "$@"')
    front = jobs.start_command(*sh(GROW), options=())
    assert front.wait(PATIENCE_S) == 0
    pids = [int(line) for line in front.out.split()]
    assert len(pids) == TREE
    assert not any(map(is_running, pids))

    listed = check_bounds(front)["orphan"]
    assert listed + front.report["events_omitted_by_kind"].get("orphan", 0) == TREE
    assert deaths(front) == []
    assert "further orphan events go only to --events and --report" in front.err
    assert machine.states() == ["free"]


@pytest.mark.parametrize(
    ("way", "life"),
    [("plain", CRASH), ("unshared", CRASH), ("trace", CRASH), ("trace", "exit 3")],
    ids=["plain", "unshared", "trace", "trace-exits"],
)
def test_a_storm_of_deaths_is_counted_and_not_listed(machine, way, life):
    front = Mortuary(machine, way).start_command(*storm(life))
    assert front.wait(PATIENCE_S) == 1
    check_bounds(front)
    counted = len(deaths(front)) + front.report["events_omitted"]
    assert counted <= STORM
    if way == "trace":
        assert counted == STORM if life == CRASH else front.report["events_omitted"] > 0
        assert deaths(front, "root")[0] == (True,)
        assert f"ahead of {counted - 1} others" in front.err
