"""The library as its users find it, in a tree that was installed and then moved."""

import os
import re
import subprocess

import pytest
from trials import ROOT

EXAMPLE = ROOT / "examples/fill-cache.c"
FUNCTIONS = set(re.findall(r"^\w+ (gpudibs_\w+)\(", (ROOT / "include/gpudibs.h").read_text(), re.M))
STRICT = "-Wall", "-Wextra", "-Wpedantic", "-Werror"


@pytest.fixture
def libdir(prefix):
    return next(prefix.glob("**/libgpudibs.a")).parent


@pytest.fixture
def run(libdir, tmp_path):
    env = {
        **os.environ,
        "PKG_CONFIG_PATH": str(libdir / "pkgconfig"),
        "LD_LIBRARY_PATH": str(libdir),
        "GPUDIBS_DIR": str(tmp_path / "state"),
    }
    return lambda *command: subprocess.check_output(command, cwd=tmp_path, env=env, text=True)


def assert_fills_once(run, program):
    assert run(
        "sh", "-c", 'rm -f cache; for i in 1 2 3 4; do "$0" cache & done; wait', program
    ) == ("filled\n")
    run("sh", "-c", "gpudibs lock compile-cache sh -c 'kill -KILL $$' 2>&1 | cat")
    assert run(program, "cache") == "filled\n"


@pytest.mark.parametrize(
    "compiler", ["cc -std=c99", "c++ -std=c++11 -x c++", "cc -static"], ids=["c", "c++", "static"]
)
def test_the_example_builds_with_pkg_config(run, compiler):
    static = ["--static"] if "-static" in compiler else []
    flags = run("pkg-config", *static, "--cflags", "--libs", "gpudibs").split()
    run(*compiler.split(), *STRICT, EXAMPLE, *flags, "-o", "example")
    assert_fills_once(run, "./example")


def test_the_example_builds_with_cmake(run, prefix):
    run("cmake", "-S", EXAMPLE.parent, "-B", "out", f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", "out")
    assert_fills_once(run, "out/fill-cache")
    assert_fills_once(run, "out/fill-cache-static")
    assert "libgpudibs" not in run("readelf", "-d", "out/fill-cache-static")


def test_only_the_headers_functions_are_exported(run, libdir):
    def symbols(*arguments):
        listing = run("nm", "--defined-only", "--extern-only", *arguments)
        return set(re.findall(r"^\w+ [^A] (\S+)$", listing, re.M))

    assert symbols(libdir / "libgpudibs.a") == FUNCTIONS
    assert symbols("-D", libdir / "libgpudibs.so") == {f"{f}@@GPUDIBS_0.1" for f in FUNCTIONS}


def test_it_needs_only_glibc_and_cannot_print_exit_or_handle_signals(run, libdir):
    needed = re.findall(r"NEEDED.*\[([a-z-]+)", run("readelf", "-d", libdir / "libgpudibs.so"))
    assert all(name in ("libc", "libpthread") or name.startswith("ld-") for name in needed)
    called = set(re.findall(r" U (\w+)", run("nm", "-D", libdir / "libgpudibs.so")))
    assert not called & {"stdout", "stderr", "printf", "puts", "perror", "exit", "_exit", "abort"}
    assert not called & {"sigaction", "signal", "__register_atfork", "setenv"}


def test_every_function_has_a_man_page(prefix):
    for function in FUNCTIONS:
        target = (prefix / f"share/man/man3/{function}.3").read_text().split()[1]
        assert function in (prefix / "share/man" / target).read_text()
