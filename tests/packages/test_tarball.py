"""The tarball, as a user without root has it: also on a machine with nothing but glibc 2.28."""

import json
import os
import shlex
import shutil
import subprocess
import tarfile
from pathlib import Path

import contents
import pytest
from checkout import ROOT, VERSION
from contents import output
from harness import ALICE, Process, as_user
from terminals import Terminal

PLAIN_USER = as_user(ALICE) if os.geteuid() == 0 else {}
BWRAP = "bwrap", "--unshare-user", "--unshare-pid", "--die-with-parent", "--clearenv"
TARBALL_DIR = "my tools"


@pytest.fixture(scope="module")
def tree(public):
    tarball = shutil.copy(contents.built(".tar.gz"), public)
    output("tar", "-xf", tarball, cwd=public, **PLAIN_USER)
    return Path(tarball.removesuffix(".tar.gz")).rename(public / TARBALL_DIR)


class OldMachine:
    """A root that holds glibc 2.28, with its own loader, and a home with the tarball in it."""

    def __init__(self, public, stack):
        self.directory, self.stack = public, stack
        self.entrance = [
            *BWRAP,
            *("--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp", "--dir", "/var/tmp"),
            *("--ro-bind", public / "glibc", "/lib64", "--bind", public, "/home"),
            *("--setenv", "PATH", f"/home/{TARBALL_DIR}/bin", "--setenv", "HOME", "/home"),
        ]
        # The loader's own place, which is another on aarch64.
        for loader in (public / "glibc").glob("ld-linux-aarch64*"):
            self.entrance += "--symlink", f"/lib64/{loader.name}", f"/lib/{loader.name}"

    def run(self, *command):
        return output(*self.entrance, *command, cwd="/", **PLAIN_USER)

    def start(self, *command, env, **options):
        """As a terminal asks of a machine."""
        command = *self.entrance, "--setenv", "TERM", env["TERM"], *command
        process = Process(command, self.directory / "top", cwd="/", **options, **PLAIN_USER)
        self.stack.callback(process.end)
        return process


@pytest.fixture(scope="module")
def glibc(public):
    probe = *BWRAP, "--bind", "/", "/", "--proc", "/proc", "/bin/true"
    refusal = subprocess.run(probe, capture_output=True, text=True, cwd="/", **PLAIN_USER)
    if refusal.returncode:
        pytest.skip(f"a plain user cannot make a root of their own: {refusal.stderr}")
    toolchain = Path(output(ROOT / "scripts/portable-toolchain").strip())
    shutil.copytree(next(toolchain.glob("compiler/*/sysroot/lib64")), public / "glibc")


@pytest.fixture
def old(public, tree, glibc, stack):
    return OldMachine(public, stack)


def test_it_unpacks_into_one_directory_that_anyone_can_read():
    with tarfile.open(contents.built(".tar.gz")) as archive:
        members = archive.getmembers()
    assert {member.name.split("/")[0] for member in members} == {
        f"gpudibs-{VERSION}-linux-{os.uname().machine}"
    }
    assert {(m.uid, m.mode) for m in members if not m.issym()} == {(0, 0o644), (0, 0o755)}


def test_it_needs_only_glibc_2_28_and_names_no_path_of_the_build(tree):
    contents.assert_needs_only_glibc_2_28(tree)
    contents.assert_names_no_path_of_the_build(tree)


def test_it_has_the_manual_completions_and_licences(tree):
    contents.assert_has_help(tree / "share")
    doc = tree / "share/doc/gpudibs"
    contents.assert_links_lead_somewhere(doc)
    contents.assert_has_licences(doc / "LICENSE", *doc.glob("licenses/*"))
    # man looks beside each directory on PATH.
    page = output("man", "--where", "gpudibs", env={"PATH": f"{tree}/bin:/usr/bin"})
    assert page == f"{tree}/share/man/man1/gpudibs.1\n"


def test_the_old_machine_is_old(old, public):
    assert "release version 2.28." in old.run("/lib64/libc.so.6")
    shutil.copy(shutil.which("true"), public)
    with pytest.raises(AssertionError, match=r"GLIBC_2\.\d+' not found"):
        old.run("/home/true")


@pytest.mark.parametrize("machine", ["8xh100", "8xmi300x"])
def test_a_job_runs_under_glibc_2_28(old, public, machine):
    job = "gpudibs-sim", "use", "--for", "300ms"
    run = "gpudibs", "run", "--gpus", "2", "--report", f"/home/{machine}.json", "--", *job
    old.run("gpudibs-sim", "--machine", machine, "--", *run)
    report = json.loads((public / f"{machine}.json").read_text())
    assert (report["verdict"], len(report["gpus"])) == ("clean", 2)


def test_the_other_commands_run_under_glibc_2_28(old):
    version = old.run("gpudibs", "lock", "cache", "gpudibs", "--version")
    assert version == f"gpudibs {VERSION}\n"
    status = json.loads(old.run("gpudibs-sim", "--", "gpudibs", "status", "--json"))
    assert [gpu["state"] for gpu in status["gpus"]] == ["free"] * 8
    assert "# TYPE gpudibs_" in old.run("gpudibs-sim", "--", "gpudibs", "metrics")


@pytest.mark.parametrize(
    "place",
    ["/lib/terminfo", "/usr/share/terminfo", "/etc/terminfo", "/usr/lib/terminfo", "/tmp/nowhere"],
)
def test_top_finds_terminals_where_distributions_keep_them(old, place):
    source = next(d for d in ("/lib", "/usr/share") if Path(d, "terminfo/x/xterm").exists())
    command = "--ro-bind", f"{source}/terminfo", place, "gpudibs-sim", "--", "gpudibs", "top"
    terminal = Terminal(old, *command, env={"TERM": "xterm-256color"})
    if place == "/tmp/nowhere":
        assert "does not know the terminal" in terminal.rest()
        return
    terminal.expect("H100")
    terminal.type("q")
    terminal.rest()
    assert terminal.process.finish() == 0


def test_programs_build_against_it(tree, tmp_path):
    env = {
        "PATH": f"{tree}/bin:{os.environ['PATH']}",
        "PKG_CONFIG_PATH": str(tree / "lib/pkgconfig"),
        "LD_LIBRARY_PATH": str(tree / "lib"),
    }

    def run(*command):
        return output(*command, cwd=tmp_path, env=env)

    examples = shutil.copytree(ROOT / "examples", tmp_path / "examples")
    flags = shlex.split(run("pkg-config", "--cflags", "--libs", "gpudibs"))
    run("cc", examples / "fair-benchmark.c", *flags, "-o", "fair-benchmark")
    run("cmake", "-S", examples, "-B", "out", f"-DCMAKE_PREFIX_PATH={tree}")
    run("cmake", "--build", "out", "--target", "fair-benchmark", "fair-benchmark-static")
    for program in "./fair-benchmark", "out/fair-benchmark", "out/fair-benchmark-static":
        job = "gpudibs-sim", "use", "--for", "100ms"
        assert run("gpudibs-sim", "--", program, *job) == "on GPU 7\n"
