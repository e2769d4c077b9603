"""pip install, into new environments outside the checkout. It downloads the build's back end."""

import os
import re
import shutil
import subprocess
import sys
import zipfile

import pytest
from package import ROOT

VERSION = re.search(r"project\(gpudibs VERSION (\S+)", (ROOT / "CMakeLists.txt").read_text())[1]
MARKED = """
import os, pytest

@pytest.mark.gpus(2)
def test_it(gpus):
    assert os.environ["CUDA_VISIBLE_DEVICES"] == "6,7"
"""


class Environment:
    """One in which nothing else of gpudibs can be found."""

    def __init__(self, directory):
        self.directory, self.bin = directory, directory / "the venv/bin"
        subprocess.run([sys.executable, "-m", "venv", self.bin.parent], check=True)
        others = [d for d in os.get_exec_path() if not shutil.which("gpudibs", path=d)]
        self.env = {k: v for k, v in os.environ.items() if not k.startswith(("PYTHON", "PYTEST"))}
        self.env["PATH"] = os.pathsep.join([str(self.bin), *others])
        self.env["GPUDIBS_DIR"] = str(directory / "state")

    def run(self, *command, status=0):
        result = subprocess.run(
            command,
            cwd=self.directory,
            env=self.env,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            check=False,
        )
        assert result.returncode == status, result.stdout
        return result.stdout

    def assert_works(self):
        for command in "gpudibs", "gpudibs-sim":
            assert (self.bin / command).read_bytes().startswith(b"\x7fELF")
        job = "gpudibs", "run", "--gpus", "2", "--", "printenv", "CUDA_VISIBLE_DEVICES"
        assert self.run("gpudibs-sim", "--", *job) == "6,7\n"
        example = self.run("gpudibs-sim", "--", "python", ROOT / "examples/benchmark.py")
        assert re.fullmatch(r"[\d.]+ s on GPU 7 \(.*H100.*\): clean\n", example)
        assert self.run("python", ROOT / "examples/loader.py").endswith("batch 2: 1048576 bytes\n")
        version = self.run("python", "-c", "import gpudibs; print(gpudibs.__version__)")
        assert version == f"{VERSION}\n"


@pytest.fixture
def repository(tmp_path):
    """A git repository of the source as it is now, committed or not."""
    copy = tmp_path / "repository"
    shutil.copytree(ROOT, copy, ignore=shutil.ignore_patterns(".git", "build*", ".*_cache"))
    git = "git", "-C", copy, "-c", "user.name=test", "-c", "user.email=test@example.org"
    for arguments in ["init"], ["add", "."], ["commit", "-m", "All of it"]:
        subprocess.run([*git, *arguments], check=True, capture_output=True)
    return copy


def test_a_wheel_installs_works_and_uninstalls(repository, tmp_path):
    Environment(tmp_path / "builder").run("pip", "wheel", "--wheel-dir", tmp_path, repository)
    shutil.rmtree(repository)
    (wheel,) = tmp_path.glob("*.whl")
    assert wheel.name.startswith(f"gpudibs-{VERSION}-py3-none-linux_")
    with zipfile.ZipFile(wheel) as archive:
        names = archive.namelist()
    assert {"gpudibs/py.typed", "gpudibs/libgpudibs.so.0"} <= set(names)
    assert not [name for name in names if name.endswith((".a", ".h", ".pyc", ".cmake"))]

    user = Environment(tmp_path / "user")
    user.run("pip", "install", "--no-index", wheel)
    user.assert_works()

    user.run("pip", "install", "pytest")
    (user.directory / "test_it.py").write_text(MARKED)
    assert "1 passed in" in user.run(
        "gpudibs-sim", "--", "pytest", "-Werror", "--strict-markers", "test_it.py"
    )

    user.run("pip", "uninstall", "--yes", "gpudibs")
    left = [path for path in user.bin.parent.rglob("*") if "gpudibs" in str(path)]
    assert not [path for path in left if path.is_file() and path.suffix != ".pyc"]


def test_a_git_url_installs_and_works(repository, tmp_path):
    user = Environment(tmp_path / "user")
    user.run("pip", "install", f"git+{repository.as_uri()}")
    shutil.rmtree(repository)
    user.assert_works()


def test_a_missing_library_is_named_with_its_package(repository, tmp_path):
    user = Environment(tmp_path / "user")
    for name, package in ("JANSSON", "libjansson-dev"), ("NCURSES", "libncurses-dev"):
        user.env["CMAKE_ARGS"] = f"-D{name}_LIBRARY=OFF"
        assert f"is missing: install {package}" in user.run("pip", "install", repository, status=1)
