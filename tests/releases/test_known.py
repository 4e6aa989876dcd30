"""Known and linked findings, bisection's search, and builds that have one version."""

import os
import subprocess
import sys

import pytest
from planted import plant
from samples import finding

from opjury.config import LibrarySettings
from opjury.errors import OpjuryError
from opjury.releases.bisecting import MAX_UNTESTABLE, boundary
from opjury.releases.known import accept, mark, read_known
from opjury.releases.replaying import Replay
from opjury.runtime.fingerprints import fingerprint


def marked(tmp_path, content, version="2.10.0"):
    (tmp_path / "known.yaml").write_bytes(content if isinstance(content, bytes) else content.encode())
    one = finding()
    warnings = mark([one], read_known(tmp_path / "known.yaml"), {"torch": version})
    assert bool(warnings) != bool(one.known)
    return bool(one.known)


@pytest.mark.parametrize(
    ("entry", "matches"),
    [
        ("id: 012345670123", True),  # which YAML takes for a number
        ("id: 112345670123", False),
        ("ID: '012345670123', versions: 2.10", True),
        ("id: 012345670123, versions: 2.1", False),
        ("id: 012345670123, versions: '>=2.9, <2.10'", False),
        ("match: {library: PyTorch, api: torch.special.*, verdict: Wrong}", True),
        ("match: {library: torch, dtype: float64}", False),
        ("match: {operation: i0, kind: gradient}", False),
    ],
)
def test_what_an_entry_matches(tmp_path, entry, matches):
    assert marked(tmp_path, f"findings: [{{{entry}, reason: r}}]") == matches


def test_a_nightly_counts_as_its_release(tmp_path):
    content = "findings: [{id: 012345670123, versions: '>=2.10', reason: r}]"
    assert marked(tmp_path, content, "2.10.0.dev20261201+cpu")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_as_windows_saves_it_is_read_and_added_to(tmp_path, encoding):
    text = "# mine\r\n\r\nfindings:\r\n- id: 012345670123\r\n  reason: très vieux # keep\r\n  upstream:\r\n"
    assert marked(tmp_path, text.encode(encoding))
    accept(tmp_path / "known.yaml", [finding("123456e78901", title="a: #b")], "- new: 'x'")
    assert [(each.id, each.reason) for each in read_known(tmp_path / "known.yaml")] == [
        ("012345670123", "très vieux"),
        ("123456e78901", "- new: 'x'"),
    ]
    assert {"# mine", "# keep"} <= {
        line[line.find("#") :] for line in (tmp_path / "known.yaml").read_text().split("\n")
    }


@pytest.mark.parametrize("content", ["", "# only a comment\n", "format: 1\nfindings:\n", "findings: []"])
def test_a_file_with_no_entry_is_added_to(tmp_path, content):
    (tmp_path / "known.yaml").write_text(content)
    accept(tmp_path / "known.yaml", [finding()], "r")
    assert [each.id for each in read_known(tmp_path / "known.yaml")] == ["012345670123"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("findings: [{id: 012345670123}]", "entry 1, `reason`"),
        ("findings: [{id: 0123, reason: r}]", "12 hexadecimal"),
        ("findings: [{reason: r, match: {}}]", "needs either"),
        ("findings: [{match: {libary: torch}, reason: r}]", "Did you mean 'library'"),
        ("findings: [{id: 012345670123, reason: r, versions: newest}]", "no range of versions"),
        ("findings: [{id: 012345670123, reason: r, upstream: 'javascript:x'}]", "must start with https"),
        ("findings: []\nfindings: []", "duplicate key"),
        ("format: 2", "`format`"),
        ("- id: 012345670123", "keys and values"),
    ],
)
def test_a_bad_file_names_its_cause(tmp_path, content, cause):
    with pytest.raises(OpjuryError, match=cause):
        marked(tmp_path, content)


@pytest.mark.parametrize(
    ("history", "expected"),
    [
        ("XXXXXXXXXXX......", ("10", "11", [])),
        ("X?X??.?.", ("2", "5", ["3", "4"])),
        ("XXX", ("2", None, [])),
        ("XXXX??", ("3", None, ["4", "5"])),
        ("X" + "?" * 30, ("0", None, [str(each + 1) for each in range(MAX_UNTESTABLE)])),
    ],
)
def test_bisection_finds_the_boundary_and_tries_no_release_twice(history, expected):
    tried = []

    def test(version):
        tried.append(version)
        return Replay({"X": "shows", ".": "passes", "?": "untestable"}[history[int(version)]])

    assert boundary("0", map(str, range(1, len(history))), test) == expected
    assert len(set(tried)) == len(tried) <= MAX_UNTESTABLE


def test_a_rebuild_in_an_interpreter_is_noticed_and_an_import_is_not(tmp_path):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path], check=True)
    package = next(tmp_path.glob("lib/*/site-packages")) / "demo"
    package.mkdir()
    for name in ("__init__.py", "kernels.so"):
        (package / name).touch()
    library = LibrarySettings(python=tmp_path / "bin" / "python", namespaces=["demo"])
    before = fingerprint("demo", library)
    subprocess.run([library.python, "-I", "-c", "import demo"], check=True)
    assert (package / "__pycache__").exists()
    assert fingerprint("demo", library) == before
    os.utime(package / "kernels.so", (1, 1))
    assert fingerprint("demo", library) != before


def test_a_change_is_noticed_in_a_library_that_only_its_adapter_finds(tmp_path):
    library = LibrarySettings(**plant(tmp_path, "lib", "raise SystemExit('it must not be imported')"))
    before = fingerprint("lib", library)
    assert fingerprint("lib", library) == before
    plant(tmp_path, "lib", "# changed")
    assert fingerprint("lib", library) != before
