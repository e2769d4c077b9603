"""What holds for every package."""

import gzip
import re
import subprocess

from checkout import ROOT, VERSION

GLIBC = re.compile(r"(libc|libdl|libm|libpthread|librt|ld-linux[\w-]*)\.so\.\d")
LINK = re.compile(r"\]\((?!https?:)([\w./-]+)[#)]")
HELP = (
    "man/man1/gpudibs.1",
    "man/man1/gpudibs-sim.1",
    "man/man5/gpudibs.conf.5",
    "bash-completion/completions/gpudibs",
    "fish/vendor_completions.d/gpudibs.fish",
    "zsh/*/_gpudibs",
)
# Whose notice each library's licence asks us to pass on.
AUTHORS = "Petri Lehtinen", "Thomas E. Dickey", "Niels Provos"
MARKED_TEST = """
import os, pytest

@pytest.mark.gpus(2)
def test_it(gpus):
    assert os.environ["CUDA_VISIBLE_DEVICES"] == "6,7"
"""


def output(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, timeout=300, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def built(suffix):
    found = list((ROOT / "dist").glob(f"gpudibs?{VERSION}[-_]*{suffix}"))
    assert len(found) == 1, f"dist/ needs one {suffix}: run make test-packages"
    return found[0]


def files_in(tree):
    """The contents of each, uncompressed."""
    files = {path: path.read_bytes() for path in tree.rglob("*") if path.is_file()}
    return {p: gzip.decompress(data) if p.suffix == ".gz" else data for p, data in files.items()}


def assert_needs_only_glibc_2_28(tree):
    programs = [path for path, data in files_in(tree).items() if data.startswith(b"\x7fELF")]
    assert {"gpudibs", "gpudibs-sim", "libgpudibs.so.0", "libcuda.so.1"} <= {
        path.name for path in programs
    }
    for path in programs:
        headers = output("objdump", "--private-headers", path)
        assert all(map(GLIBC.fullmatch, re.findall(r"NEEDED +(\S+)", headers))), path
        assert not re.search("RPATH|RUNPATH", headers), path
        needed = re.findall(r"^ +0x.* (\S+)$", headers.partition("Version References:")[2], re.M)
        versions = [tuple(map(int, name.removeprefix("GLIBC_").split("."))) for name in needed]
        assert max(versions) <= (2, 28), path


def assert_names_no_path_of_the_build(tree):
    for path, data in files_in(tree).items():
        assert f"{ROOT}/".encode() not in data, path
        assert not re.search(rb"/build-portable/|/toolchain-\d", data), path


def assert_has_help(share, page_suffix=""):
    for name in HELP:
        assert list(share.glob(name + page_suffix * name.startswith("man/"))), name


def assert_links_lead_somewhere(doc):
    pages = doc / "README.md", *doc.glob("docs/*.md")
    links = [page.parent / path for page in pages for path in LINK.findall(page.read_text())]
    assert links and [link for link in links if not link.exists()] == []


def assert_has_licences(*paths):
    text = "".join(path.read_text() for path in paths)
    for words in "Apache License", *AUTHORS:
        assert words in text
