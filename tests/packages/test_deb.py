"""The .deb, installed and removed by dpkg in a copy of this machine that is then thrown away."""

import os
import shutil
import subprocess
from pathlib import Path

import contents
import pytest
from checkout import ROOT, VERSION
from contents import output
from harness import ALICE

needs_overlay = pytest.mark.skipif(os.geteuid() != 0, reason="only root can overlay the root")
UNIT = "gpudibs-metrics.service"
# What is written goes to memory. With a /run of its own, no script finds the machine's systemd.
COPY_MACHINE = """
mount -t tmpfs tmpfs "$1"
cd "$1"
mkdir changes work root
mount -t overlay -o lowerdir=/,upperdir=changes,workdir=work overlay root
for directory in dev proc sys; do mount --rbind /$directory root/$directory; done
for directory in run tmp var/tmp; do mount -t tmpfs tmpfs root/$directory; done
for directory in bin lib sbin usr; do
    [ -z "$2" ] || [ ! -d "$2/$directory" ] || cp -RP "$2/$directory/." root/$directory
done
cd root
mkdir run/outside
pivot_root . run/outside
umount --lazy /run/outside
echo ready
read line
"""


class Copy:
    def __init__(self, stack, directory, unpacked=""):
        """unpacked is a directory from scripts/unpack, whose programs the copy also has."""
        command = "unshare", "--mount", "sh", "-ec", COPY_MACHINE, "sh", directory, unpacked
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        holder = stack.enter_context(subprocess.Popen(command, **pipes))
        assert holder.stdout.readline() == b"ready\n"
        self.entrance = "nsenter", f"--target={holder.pid}", "--mount", "--wdns=/tmp"
        self.root = Path(f"/proc/{holder.pid}/root")
        shutil.copyfile(contents.built(".deb"), self.root / "tmp/gpudibs.deb")

    def run(self, *command, user=0):
        env = {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin", "HOME": "/tmp", "LC_ALL": "C.UTF-8"}
        return output(*self.entrance, f"--setuid={user}", f"--setgid={user}", *command, env=env)

    def install(self):
        # Container images leave out man pages, and indexing all the machine's would be slow.
        self.run("rm", "-f", "/var/lib/man-db/auto-update")
        self.run("dpkg", "--path-include=*", "--install", "gpudibs.deb")


def unpack(*packages):
    return output(ROOT / "scripts/unpack", *packages).strip()


@pytest.fixture
def machine(stack, tmp_path):
    parts = "systemd-standalone-tmpfiles", "systemd-standalone-sysusers"
    machine = Copy(stack, tmp_path, "" if shutil.which("systemd-sysusers") else unpack(*parts))
    machine.install()
    return machine


def test_what_it_holds(tmp_path):
    package = contents.built(".deb")
    assert output("dpkg-deb", "--field", package, "Depends") == "libc6 (>= 2.28)\n"
    output("dpkg-deb", "--extract", package, tmp_path)
    contents.assert_needs_only_glibc_2_28(tmp_path)
    contents.assert_names_no_path_of_the_build(tmp_path)
    contents.assert_has_help(tmp_path / "usr/share", ".gz")
    contents.assert_links_lead_somewhere(tmp_path / "usr/share/doc/gpudibs")
    contents.assert_has_licences(tmp_path / "usr/share/doc/gpudibs/copyright")
    assert (tmp_path / "usr/share/zsh/vendor-completions/_gpudibs").exists()


@needs_overlay
def test_lintian_has_no_complaint(stack, tmp_path):
    machine = Copy(stack, tmp_path, unpack("lintian"))
    assert machine.run("lintian", "--fail-on", "error,warning", "gpudibs.deb", user=ALICE) == ""


@needs_overlay
def test_a_user_has_the_command_the_manual_the_library_and_the_python_package(machine):
    def simulated(*command):
        return machine.run("gpudibs-sim", "--", *command, user=ALICE)

    assert simulated("gpudibs", "run", "--gpus=2", "printenv", "CUDA_VISIBLE_DEVICES") == "6,7\n"
    assert "gpudibs_mutex_open(" in machine.run("man", "gpudibs_mutex_lock", user=ALICE)

    shutil.copy(ROOT / "examples/fair-benchmark.c", machine.root / "tmp")
    build = "cc fair-benchmark.c $(pkg-config --cflags --libs gpudibs)"
    machine.run("sh", "-c", build, user=ALICE)
    assert "libgpudibs.so.0" in machine.run("ldconfig", "--print-cache")
    assert simulated("./a.out", "gpudibs-sim", "use", "--for", "100ms") == "on GPU 7\n"

    (machine.root / "tmp/test_it.py").write_text(contents.MARKED_TEST)
    assert "1 passed" in simulated("python3", "-m", "pytest", "--strict-markers", "test_it.py")


@needs_overlay
def test_the_exporter_is_there_but_not_enabled(machine):
    unit = (machine.root / "usr/lib/systemd/system" / UNIT).read_text()
    assert "\nUser=gpudibs-metrics\n" in unit
    machine.run("id", "gpudibs-metrics")
    assert machine.run("find", "/etc/systemd", "/usr/lib/systemd", "-lname", f"*{UNIT}") == ""


@needs_overlay
def test_the_state_directory_is_roots_and_outlasts_the_package(machine):
    machine.run("dpkg", "--purge", "gpudibs")
    assert machine.run("stat", "--format=%U %a", "/var/tmp/gpudibs/gpus") == "root 1777\n"


@needs_overlay
def test_it_installs_over_itself_and_is_removed_without_a_trace(machine):
    machine.install()
    assert machine.run("dpkg", "--verify", "gpudibs") == ""
    version = machine.run("python3", "-c", "import gpudibs; print(gpudibs.__version__)")
    assert version == f"{VERSION}\n"
    files = [name for name in machine.run("dpkg", "-L", "gpudibs").split() if "gpudibs" in name]
    assert "/usr/bin/gpudibs" in files

    machine.run("dpkg", "--remove", "gpudibs")
    assert not [name for name in files if os.path.lexists(f"{machine.root}{name}")]
    assert "libgpudibs" not in machine.run("ldconfig", "--print-cache")
