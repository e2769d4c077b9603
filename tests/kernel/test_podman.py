"""Debian's podman with real cgroups, as root and rootless."""

import json
import os
import shutil
import signal
import subprocess
import tarfile
from pathlib import Path

import pytest
from engine import POLITE, WORK, Engine
from harness import ALICE, IN_GUEST, as_user, is_running, wait_for
from queueing import await_grant, enqueue

UNPACK = Path(__file__).resolve().parents[2] / "scripts/unpack", "podman", "crun", "uidmap"
# Each call of podman takes seconds under emulation.
SLOW_S = 120
SETTINGS = """
[containers]
netns = "none"
default_sysctls = []
[engine]
cgroup_manager = "cgroupfs"
events_logger = "none"
runtime = "crun"
"""
# The image holds only links, into what is mounted.
MOUNTS = "-v /usr:/usr:ro -v /tmp:/tmp -e PATH -e LD_LIBRARY_PATH -e 'GPUDIBS_S*'"


@pytest.fixture(scope="module")
def image():
    """Puts podman into the guest, whose changes are lost with it. Returns an archive to import."""
    if not IN_GUEST:
        pytest.skip("only under make test-kernel")
    unpacked = subprocess.run(UNPACK, stdout=subprocess.PIPE, text=True, check=True).stdout
    for part in "usr/bin", "usr/lib/x86_64-linux-gnu", "usr/libexec/podman", "etc/containers":
        if (source := Path(unpacked.strip(), part)).exists():
            # Copies, since another user may not reach the directory.
            for path in source.iterdir():
                if not path.is_dir() and not (target := Path("/", part, path.name)).exists():
                    target.parent.mkdir(exist_ok=True)
                    shutil.copy(path, target, follow_symlinks=False)
    for name in "newuidmap", "newgidmap":
        Path("/usr/bin", name).chmod(0o4755)
    Path("/etc/containers/containers.conf").write_text(SETTINGS)
    with open("/etc/passwd", "a") as users:
        users.write(f"alice:x:{ALICE}:{ALICE}::/tmp/alice:/bin/sh\n")
    for name in "subuid", "subgid":
        Path("/etc", name).write_text("alice:200000:65536\n")
    os.mkdir("/tmp/alice")
    os.chown("/tmp/alice", ALICE, ALICE)
    Path("/var/lib/containers").mkdir(exist_ok=True)
    subprocess.run(["mount", "-t", "tmpfs", "none", "/var/lib/containers"], check=True)

    with tarfile.open("/tmp/image.tar", "w") as archive:
        for name in "bin", "lib", "lib64":
            link = tarfile.TarInfo(name)
            link.type, link.linkname = tarfile.SYMTYPE, f"usr/{name}"
            archive.addfile(link)
    return "/tmp/image.tar"


@pytest.fixture
def podman(machine, image, monkeypatch):
    """Gives the options that start a process as a user who has the image."""
    monkeypatch.setattr("harness.PATIENCE_S", SLOW_S)
    # What nvidia-ctk would write, with a variable in place of the device node.
    device = {"name": machine.status()["gpus"][0]["uuid"], "containerEdits": {"env": ["CDI=given"]}}
    Path("/etc/cdi").mkdir(exist_ok=True)
    Path("/etc/cdi/nvidia.json").write_text(
        json.dumps({"cdiVersion": "0.5.0", "kind": "nvidia.com/gpu", "devices": [device]})
    )

    def prepare(uid):
        home = Path("/tmp/alice" if uid else "/root")
        env = {"HOME": str(home), "XDG_CONFIG_HOME": f"{home}/.config", "STORAGE_DRIVER": "vfs"}
        options = {**as_user(uid), "env": env}
        if not (home / "imported").exists():
            imported = machine.call("podman", "import", image, "tiny", **options)
            assert imported.returncode == 0, imported.err
            (home / "imported").touch()
        return options

    return prepare


def contained(script, *options):
    line = f'exec podman run --rm {" ".join(options)} {MOUNTS} $GPUDIBS_DOCKER_ARGS tiny sh -c "$0"'
    return "--cidfile", "cid", "--", "sh", "-c", line, script


def the_worker(machine):
    """The pid and the cgroup of the one process on the GPU, which has to count as the job."""
    (process,) = wait_for(lambda: machine.status()["gpus"][0]["processes"])
    wait_for(lambda: machine.status()["gpus"][0]["processes"][0]["role"] == "job")
    return process["pid"], Path(f"/proc/{process['pid']}/cgroup").read_text()


def test_a_policy_stops_the_container_with_the_users_signal(machine, podman):
    options = "--on-intruder", "error", "--signal", "USR1", "--grace", "10m"
    script = f"echo $CDI $CUDA_VISIBLE_DEVICES; {POLITE}"
    job = machine.guard(*options, *contained(script), **podman(0)).await_text("ready")
    worker, cgroup = the_worker(machine)
    assert (machine.directory / "cid").read_text() in cgroup
    intruder = machine.use("--gpu", 0)
    assert job.finish() == 123, job.err
    assert job.out.startswith("given 0\n") and job.out.count("got USR1") == 1
    assert [(event["kind"], event["pid"]) for event in job.events()] == [("intruder", intruder.pid)]
    assert not is_running(worker) and not (machine.directory / "cid").exists()


def test_a_rootless_container_goes_when_gpudibs_is_killed(machine, podman):
    job = machine.guard("--orphans", "wait", *contained(WORK, "-d"), **podman(ALICE))
    worker, cgroup = the_worker(machine)
    assert (machine.directory / "cid").read_text() not in cgroup
    waiter = enqueue(machine)
    os.killpg(job.pid, signal.SIGKILL)
    await_grant(waiter)
    assert not is_running(worker)
    assert not job.events("intruder") and "cannot" not in job.err


def test_a_lease_in_a_rootless_container_holds_on_the_host(machine, podman):
    holder = machine.hold()
    line = f"podman run --rm {MOUNTS} -v $GPUDIBS_DIR:/state -e GPUDIBS_DIR=/state -i tiny "
    line += "gpudibs run -- sh -c 'echo running; read line'"
    inner = machine.start("sh", "-c", line, **podman(ALICE)).await_text("waiting for")
    holder.finish()
    await_grant(inner)
    waiter = enqueue(machine)
    assert inner.finish() == 0, inner.err
    await_grant(waiter)


def test_a_cgroup_alone_ties_a_container_to_the_job(machine):
    engine = Engine(machine, monitor="nameless")

    def into_cgroup(name):
        (cgroup := Path(f"/sys/fs/cgroup/docker-{name}.scope")).mkdir()
        return "sh", "-c", 'echo $$ >$0; exec "$@"', cgroup / "cgroup.procs"

    engine.prefix = into_cgroup
    engine.refusals.add("inspect")
    job = engine.job(
        "--on-intruder", "kill", "--grace", "10m", run="docker run -d", then="; read line"
    )
    engine.container()
    worker, _ = the_worker(machine)
    assert (job.finish(), job.report["verdict"]) == (0, "clean"), job.err
    assert engine.signals == [("kill", signal.SIGTERM)]
    assert not is_running(worker)
