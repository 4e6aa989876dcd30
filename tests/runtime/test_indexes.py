"""Where packages come from, with the real uv and pip, and indexes on this machine."""

import base64
import os
import shutil
import socket
import subprocess
import sys
import zipfile
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread
from types import SimpleNamespace

import pytest
from planted import ROOT

from opjury.config import LibrarySettings
from opjury.credentials import VARIABLE, withhold
from opjury.errors import OpjuryError
from opjury.releases.bisecting import onwards_from, source_of, try_release
from opjury.runtime import indexes
from opjury.runtime.building import ensure_built
from opjury.runtime.environments import plan_environment
from opjury.runtime.installing import newest_release, resolved

PASSWORD = "m1rr0rPassw"


class Indexes(SimpleHTTPRequestHandler):
    """Each folder is an index. `/401/` answers just that, `/locked/` wants a login, and `/bucket/` has 403 for 404."""

    def send_head(self):
        first = self.path.split("/")[1]
        if first.isdigit():
            return self.send_error(int(first))
        login = base64.b64encode(f"ci:{PASSWORD}".encode()).decode()
        if first == "locked" and self.headers["Authorization"] != f"Basic {login}":
            return self.send_error(401)
        if first == "bucket" and not os.path.exists(self.translate_path(self.path)):
            return self.send_error(403)
        return super().send_head()

    def log_message(self, *_):
        pass


class Site:
    def __init__(self, folder, url):
        self.folder, self.url = folder, url

    def publish(self, index, *releases, needs=()):
        """Each package is one file, which holds the index's name."""
        for name, version in (each.split("==") for each in releases):
            folder, info = self.folder / index / name, f"{name}-{version}.dist-info"
            folder.mkdir(parents=True, exist_ok=True)
            lines = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}"]
            with zipfile.ZipFile(folder / f"{name}-{version}-py3-none-any.whl", "w") as wheel:
                wheel.writestr(f"{name}.origin", index)
                wheel.writestr(f"{info}/METADATA", "\n".join([*lines, *(f"Requires-Dist: {each}" for each in needs)]))
                wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
                wheel.writestr(f"{info}/RECORD", "")

    def library(self, index=None, **keys):
        address = index and (index if "://" in index else f"{self.url}/{index}")
        python = f"{sys.version_info.major}.{sys.version_info.minor}"
        keys = {"package": "lib", "version": "1.0", "index": address, "python_version": python} | keys
        return LibrarySettings(**withhold("lib", keys), namespaces=["lib"])

    def plan(self, index=None, **keys):
        plan = plan_environment("lib", self.library(index, **keys), self.folder, self.folder / "cache")
        return plan.model_copy(update={"used_once": True})

    def installed(self, index=None, **keys):
        return origins(resolved(self.plan(index, **keys)))


def origins(environment):
    ensure_built(environment)
    return {path.stem: path.read_text() for path in environment.folder.rglob("*.origin")}


@pytest.fixture
def site(tmp_path, monkeypatch):
    """`public` is the usual index. None of this machine's settings is in sight."""
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Indexes, directory=tmp_path)) as server:
        Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        site = Site(tmp_path, f"http://127.0.0.1:{server.server_port}")
        for name in [name for name in os.environ if name.startswith(("PIP_", "UV_"))]:
            monkeypatch.delenv(name)
        (tmp_path / "uv.toml").touch()
        own = {"UV_CONFIG_FILE": tmp_path / "uv.toml", "UV_CACHE_DIR": tmp_path / "uv", "UV_HTTP_RETRIES": 0}
        own |= {"PIP_CONFIG_FILE": os.devnull, "UV_DEFAULT_INDEX": f"{site.url}/public", VARIABLE: "{}"}
        for name, value in own.items():
            monkeypatch.setenv(name, str(value))
        monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}:{os.environ['PATH']}")
        indexes._configured.cache_clear()
        site.publish("public", "lib==1.0", "dep==99.0", "common==1.0")
        yield site
        indexes._configured.cache_clear()
        server.shutdown()


@pytest.fixture
def pip_conf(site, monkeypatch):
    """Gives pip these settings, and uv none. The file overrides each key that this machine's own may have."""

    def write(**keys):
        keys = {"index_url": f"{site.url}/public", "extra_index_url": "", "find_links": ""} | keys
        lines = [f"{key.replace('_', '-')} = {value}" for key, value in keys.items()]
        (site.folder / "pip.conf").write_text("\n".join(["[install]", *lines]))
        monkeypatch.setenv("PIP_CONFIG_FILE", str(site.folder / "pip.conf"))
        monkeypatch.delenv("UV_DEFAULT_INDEX")

    return write


@pytest.mark.parametrize(
    ("index", "message"),
    [("401", "valid credential"), ("403", "403 Forbidden"), ("404", "has no package lib"), ("500", "500 Internal")],
)
def test_the_public_build_never_stands_in_for_the_indexs(site, index, message):
    with pytest.raises(OpjuryError, match=message):
        site.installed(index)
    assert not list(site.folder.glob("cache/resolved/*.txt"))


def test_an_index_that_is_down_or_lacks_the_release_is_an_error(site):
    with socket.socket() as closed, pytest.raises(OpjuryError, match="Connection refused"):
        closed.bind(("127.0.0.1", 0))
        site.installed(f"http://127.0.0.1:{closed.getsockname()[1]}")
    site.publish("own", "lib==0.5")
    with pytest.raises(OpjuryError, match=r"the newest is lib==0\.5") as error:
        site.installed("own")
    assert "unsafe" not in str(error.value)


def test_a_name_of_the_index_comes_from_it_whatever_the_pins_and_the_users_strategy(site, monkeypatch):
    monkeypatch.setenv("UV_INDEX_STRATEGY", "unsafe-best-match")
    site.publish("locked", "lib==1.0+cpu", needs=["dep", "common"])
    site.publish("locked", "dep==1.0")
    (site.folder / "lib.txt").write_text("lib==1.0 dep==99.0 common==1.0")
    environment = resolved(site.plan(site.url.replace("//", f"//ci:{PASSWORD}@") + "/locked/"))
    assert (environment.requirements, environment.from_index) == (
        ["common==1.0", "dep==1.0", "lib==1.0+cpu"],
        ["dep", "lib"],
    )
    assert origins(environment) == {"lib": "locked", "dep": "locked", "common": "public"}


@pytest.mark.parametrize("lost", ["lib", "dep"])
def test_what_the_index_loses_after_resolving_is_not_installed_from_the_public_one(site, lost):
    site.publish("own", "lib==1.0", "dep==99.0")
    resolved(site.plan("own", requires=["dep"]))
    shutil.rmtree(site.folder / "own" / lost)
    with pytest.raises(OpjuryError, match=f"has no package {lost}|{lost} would come from"):
        site.installed("own", requires=["dep"])


def test_a_folder_of_wheels_does_not_stand_in_for_the_index(site, monkeypatch):
    site.publish("own", "lib==1.0")
    monkeypatch.setenv("UV_FIND_LINKS", str(site.folder / "public" / "lib"))
    with pytest.raises(OpjuryError, match="lib would come from file:"):
        site.installed("own")


def test_what_was_resolved_and_built_before_origins_were_checked_is_not_used(site):
    site.publish("own", "lib==1.0")
    old = site.plan("own").model_copy(update={"build": ""})  # its key is the same before and after resolving
    for path in (old.cache / "resolved" / f"{old.key}.txt", old.python, old.folder / "complete"):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("lib==1.0")
    assert site.installed("own") == {"lib": "own"}


def test_403_means_a_missing_name_only_if_the_user_has_told_uv_so(site):
    site.publish("bucket", "lib==1.0", needs=["common"])
    with pytest.raises(OpjuryError, match="403 Forbidden"):
        site.installed("bucket")
    (site.folder / "uv.toml").write_text(f'[[index]]\nurl = "{site.url}/bucket"\nignore-error-codes = [403]\n')
    indexes._configured.cache_clear()
    assert site.installed("bucket") == {"lib": "bucket", "common": "public"}


def test_bisect_walks_final_releases_of_the_kind_that_was_tested(site):
    versions = ["0.8+cpu", "0.8+cu1", "0.9rc1+cpu", "1.0+cpu", "1.0.post1+cpu", "1.1.dev1+cpu", "1.1+cpu", "1.2rc1"]
    site.publish("own", *(f"lib=={each}" for each in versions))
    site.publish("public", "lib==0.7", "lib==0.6rc1")
    library = site.library("own", version="1.0+cpu")
    assert list(onwards_from(library, False, None)) == ["0.8+cpu"]
    assert list(onwards_from(library, True, "1.2+cpu")) == ["1.0.post1+cpu", "1.1+cpu"]
    assert list(onwards_from(site.library(), False, None)) == ["0.7"]
    assert newest_release(library, "==1.2rc1") == "1.2rc1"


def test_bisect_goes_on_from_nightlies_to_the_releases_of_a_public_library(site):
    site.publish("own", "jax==3.0.dev1", "jax==2.0+cpu")
    site.publish("public", "jax==2.0", "jax==1.0")
    library = site.library("own", package="jax", version="3.0.dev1")
    found = [source_of(library, each) for each in onwards_from(library, False, None)]
    assert found == [{"version": "2.0+cpu", "index": library.index}, {"version": "1.0", "index": None}]


@pytest.mark.parametrize(("index", "message"), [("401", "401 Unauthorized"), ("404", "has no wheel of lib")])
def test_bisect_does_not_take_a_refusal_for_the_end_of_the_releases(site, monkeypatch, index, message):
    monkeypatch.setenv("UV_DEFAULT_INDEX", f"{site.url}/{index}")
    with pytest.raises(OpjuryError, match=message):
        list(onwards_from(site.library(), False, None))


def test_bisect_does_not_take_a_refusal_for_an_untestable_release(site):
    entry = site.library("401").model_dump()
    results = SimpleNamespace(summary={"libraries": {"lib": entry}})
    replayer = SimpleNamespace(results=results, other_build=lambda *_, **__: resolved(site.plan("401")))
    with pytest.raises(OpjuryError, match="401 Unauthorized"):
        try_release(replayer, SimpleNamespace(library="lib"), "1.0", keep=False)


def test_pips_mirror_extra_indexes_and_folders_are_used(site, pip_conf, monkeypatch):
    site.publish("locked", "lib==1.0", "lib==0.9", "dep==99.0", "common==2.0")
    site.publish("extra", "lib==0.8", "dep==1.0", "common==1.0")
    site.publish("a folder", "local==1.0")
    site.publish("own", "lib==1.0")
    pip_conf(extra_index_url=f"{site.url}/extra {(site.folder / 'gone').as_uri()}")
    monkeypatch.setenv("PIP_INDEX_URL", site.url.replace("//", f"//ci:{PASSWORD}@") + "/locked")
    monkeypatch.setenv("PIP_FIND_LINKS", f"{(site.folder / 'a folder' / 'local').as_uri()} {site.folder / 'gone'}")
    expected = {"lib": "locked", "dep": "extra", "common": "locked", "local": "a folder"}
    assert site.installed(requires=["dep", "common==2.0", "local"]) == expected
    assert list(onwards_from(site.library(), False, None)) == ["0.9", "0.8"]
    assert site.installed("own", requires=["dep"]) == {"lib": "own", "dep": "extra"}
    assert site.installed("own", requires=["common==2.0"]) == {"lib": "own", "common": "locked"}


def test_pips_no_index_leaves_its_folders_and_a_librarys_own_index(site, pip_conf):
    site.publish("folder", "dep==1.0")
    site.publish("own", "lib==1.0")
    pip_conf(no_index="yes", find_links=site.folder / "folder" / "dep")
    assert site.installed(package="dep") == {"dep": "folder"}
    assert site.installed("own", requires=["dep"]) == {"lib": "own", "dep": "folder"}
    assert newest_release(site.library()) is None


def test_uvs_own_index_wins_over_pips(site, pip_conf):
    pip_conf(index_url=f"{site.url}/500")
    (site.folder / "uv.toml").write_text(f'[[index]]\nurl = "{site.url}/public"\ndefault = true\n')
    assert site.installed() == {"lib": "public"}


def test_a_refusal_of_pips_index_shows_no_credential(site, pip_conf):
    token = "glpat-Abcdefghij0123456789"
    pip_conf(extra_index_url=site.url.replace("//", f"//ci:{PASSWORD}@") + f"/401/{token}")
    with pytest.raises(OpjuryError, match=r"(?s)401 Unauthorized.*pip's config") as error:
        newest_release(site.library())
    assert PASSWORD not in str(error.value)
    assert token not in str(error.value)


def test_a_broken_pip_conf_is_a_message(site, pip_conf):
    pip_conf(no_index="perhaps")
    with pytest.raises(OpjuryError, match="pip cannot read its config"):
        site.installed()


def test_setup_installs_from_pips_mirror(site, pip_conf):
    """The script is the real one, in a checkout with one requirement. Its venv borrows pip and uv, to save seconds."""
    checkout = site.folder / "checkout"
    shutil.copytree(ROOT / "scripts", checkout / "scripts")
    (checkout / "src").symlink_to(ROOT / "src")
    site.publish("public", "project==1.0", "uv==1.0")
    (checkout / "requirements.txt").write_text("uv==1.0\ndep\n")
    (checkout / "pyproject.toml").write_text(
        '[build-system]\nrequires = []\nbuild-backend = "ready"\nbackend-path = ["."]'
    )
    wheel = next(site.folder.glob("public/project/*.whl"))
    build = f"def build_editable(folder, *_, **__): return os.path.basename(shutil.copy({str(wheel)!r}, folder))"
    (checkout / "ready.py").write_text(f"import os, shutil\n{build}")
    pip_conf()
    run = f"""
import runpy, site, sys, venv
from pathlib import Path
def create(folder, **_):
    venv.EnvBuilder(symlinks=True).create(folder)
    next(folder.glob("lib/*/site-packages")).joinpath("borrowed.pth").write_text(site.getsitepackages()[0])
venv.create = create
runpy.run_path({str(checkout / "scripts" / "setup")!r}, run_name="__main__")
"""
    done = subprocess.run([sys.executable, "-c", run], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert next(checkout.glob(".venv/lib/*/site-packages/dep.origin")).read_text() == "public"
