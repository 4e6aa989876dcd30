"""A config's credentials work, and reach no result, log or message."""

import base64
import json
import logging
import os
import shutil
import subprocess
import sys
import zipfile
import zlib
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from types import SimpleNamespace

import h5py
import pytest
from planted import ADAPTER, ROOT, build_wheel, campaign_config, plant, snakemake

from opjury.campaign.hiding import hide_from_snakemake
from opjury.config import Limits, load_settings
from opjury.config.reading import parse
from opjury.credentials import MASK, VARIABLE, revealed, without_secrets
from opjury.errors import OpjuryError
from opjury.runtime.client import Worker
from opjury.runtime.environments import environment_for
from opjury.runtime.installing import newest_release
from opjury.store.folder import Results

PASSWORD, QUERY_TOKEN, LICENCE, PROXY_PASSWORD = "hunter%402x", "q7Zr4Lw9xK", "Lic3nceK3yValue", "pr0xyPassw"
LOGIN = base64.b64encode(b"ci:hunter@2x").decode()
SECRETS = (PASSWORD, "hunter@2x", LOGIN, QUERY_TOKEN, LICENCE, PROXY_PASSWORD)
VARIABLES = {"DEMO_TOKEN": LICENCE, "HTTPS_PROXY": f"http://me:{PROXY_PASSWORD}@proxy.invalid", "DEMO_MODE": "fast"}
# It works only with its dependencies and its licence, and it quotes its variables wherever it can.
TALKATIVE = f"""
import zlib, by_login, by_query
_said = os.environ["DEMO_TOKEN"] + " " + os.environ["HTTPS_PROXY"]
assert zlib.crc32(os.environ["DEMO_TOKEN"].encode()) == {zlib.crc32(LICENCE.encode())}

def tanh(input, token=_said):
    return np.where(input > 1e3, np.nan, _real(np.tanh, input)).astype(input.dtype)

def exp(x):
    raise ValueError(_said)

def cumsum(x, axis):
    if type(axis) is int and axis > 99:
        os.write(2, f"Check failed: {{_said}}".encode()), os.abort()
    return _real(np.cumsum, x, axis=axis)
"""


class Guarded(SimpleHTTPRequestHandler):
    def send_head(self):
        if self.headers["Authorization"] == f"Basic {LOGIN}" or f"token={QUERY_TOKEN}" in self.path:
            return super().send_head()
        return self.send_error(401)

    def log_message(self, *_):
        pass


def write_dependency(folder, name):
    folder.mkdir(parents=True)
    with zipfile.ZipFile(folder / f"{name}-1.0-py3-none-any.whl", "w") as wheel:
        wheel.writestr(f"{name}.py", "")
        wheel.writestr(f"{name}-1.0.dist-info/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n")
        wheel.writestr(f"{name}-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr(f"{name}-1.0.dist-info/RECORD", "")


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    """A server of two wheels, which is an index too."""
    folder = tmp_path_factory.mktemp("served")
    for name in ("by_login", "by_query"):
        write_dependency(folder / name.replace("_", "-"), name)
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Guarded, directory=folder)) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        yield f"127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.fixture(autouse=True)
def nothing_is_held(monkeypatch):
    monkeypatch.setenv(VARIABLE, "{}")


def content_of(path):
    """With what HDF5 has compressed."""
    parts = [path.read_bytes()]
    if path.suffix == ".h5":
        with h5py.File(path) as file:
            file.visititems(lambda _, item: parts.append(item[()].tobytes()) if hasattr(item, "shape") else None)
    return b"".join(parts)


def leaks(project, *outputs):
    """Everything but the user's own config is searched."""
    files = [path for path in project.rglob("*") if path.is_file() and path.name != "opjury.yaml"]
    contents = {str(path): content_of(path) for path in files} | {"output": "".join(outputs).encode()}
    return [(name, secret) for name, content in contents.items() for secret in SECRETS if secret.encode() in content]


def opjury(project, *words):
    command = [sys.executable, "-m", "opjury.cli.main", *words]
    return subprocess.run(command, cwd=project, text=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)


def demo(folder, host, version="1.0"):
    (folder / "adapter.py").write_text(ADAPTER.format(folder="", name="demo"))
    requires = [
        "numpy",
        f"by-login @ http://ci:{PASSWORD}@{host}/by-login/by_login-{version}-py3-none-any.whl",
        f"by-query @ http://{host}/by-query/by_query-{version}-py3-none-any.whl?token={QUERY_TOKEN}",
    ]
    entry = {"wheel": str(build_wheel(folder, "1.0", TALKATIVE)), "adapter": str(folder / "adapter.py")}
    return entry | {"namespaces": ["demo"], "requires": requires, "environment": VARIABLES}


@pytest.fixture
def project(tmp_path):
    (tmp_path / "project").mkdir()
    return tmp_path / "project"


@pytest.mark.real
def test_a_campaign_and_its_replay_use_the_credentials_and_keep_none(tmp_path, project, host):
    settings = {"only_operations": ["tanh", "exp", "cumsum"], "crashes": {"sources": ["catalog"], "cases_per_api": 100}}
    config = campaign_config({"demo": demo(tmp_path, host)}, cache=str(project / "cache"), **settings)
    (project / "opjury.yaml").write_text(json.dumps(config))
    done = opjury(project, "run")
    assert done.returncode == 0, done.stdout
    results = Results(project / "results")
    wrong, crash = results.defects
    assert MASK in crash.title + crash.actual + crash.why
    assert f"ValueError: {MASK}" in (results.folder / "untested.jsonl").read_text()
    assert "os.environ.update({'DEMO_MODE': 'fast'})" in results.text_of(wrong.repro)
    assert leaks(project, done.stdout) == []

    (project / "opjury.yaml").write_text(json.dumps(config).replace(PROXY_PASSWORD, "another"))
    assert "Nothing to be done" in opjury(project, "run").stdout

    shutil.rmtree(project / "cache")
    (project / "opjury.yaml").write_text(json.dumps({"cache": config["cache"]}))
    without = opjury(project, "replay", crash.id)
    assert (without.returncode, "give it in the config" in without.stdout) == (3, True), without.stdout
    (project / "opjury.yaml").write_text(json.dumps(config))
    replayed = opjury(project, "replay", crash.id)
    assert (replayed.returncode, f"Check failed: {MASK}" in replayed.stdout) == (1, True), replayed.stdout
    assert leaks(project, without.stdout, replayed.stdout) == []


@pytest.mark.real
def test_failed_jobs_show_none_and_no_escapes_even_from_snakemakes_command_line(tmp_path, project, host):
    noisy = plant(tmp_path, "noisy", "raise ImportError('\\x1b[2J' + str(dict(os.environ)))")
    libraries = {"demo": demo(tmp_path, host, version="404"), "noisy": noisy | {"environment": VARIABLES}}
    options = ["--workflow-profile", "none", "--show-failed-logs", "--keep-going", "--verbose"]
    keys = [f"libraries={json.dumps(libraries)}", "only_libraries=demo,noisy", "cache=cache"]
    done = snakemake(project, "differential", *options, "--config", *keys)
    shown = ("Command: ", "Cannot install demo", "404", f"'DEMO_TOKEN': '{MASK}'", r"ImportError: \x1b[2J")
    assert [each for each in shown if each not in done.stdout] == [], done.stdout
    assert "\x1b[2J" not in done.stdout
    assert leaks(project, done.stdout) == []


def test_a_clusters_jobs_get_none_on_their_command_line_and_log_none_with_their_variables(caplog, monkeypatch):
    keys = {"libraries": {"jax": {"environment": {"A_TOKEN": f"'{LICENCE}\\"}}}}
    settings = SimpleNamespace(config=keys, config_args=["seed=1", f"libraries={keys['libraries']}"])
    monkeypatch.setattr(sys, "argv", ["snakemake"])
    hide_from_snakemake(SimpleNamespace(config=dict(keys), config_settings=settings), logging.getLogger(__name__))
    logging.getLogger(__name__).warning(repr({VARIABLE: os.environ[VARIABLE]}))
    assert settings.config_args == ["seed=1", 'libraries={"jax": {"environment": {"A_TOKEN": "****"}}}']
    assert caplog.messages == [repr({VARIABLE: MASK})]


def jax_with(**keys):
    return load_settings(ROOT / "config", {"libraries": {"jax": keys}}).libraries["jax"]


@pytest.mark.real
def test_an_index_may_have_a_password(host):
    library = jax_with(package="by-login", index=f"http://ci:{PASSWORD}@{host}/")
    assert (library.index, newest_release(library)) == (f"http://{MASK}@{host}/", "1.0")


@pytest.mark.parametrize(
    ("typed", "shown"),
    [
        ("a @ https://ci:p@ss@h.invalid/a.whl", "a @ https://****@h.invalid/a.whl"),
        ("a @ https://ci:p/s#s@h.invalid:8/a.whl", "a @ https://****@h.invalid:8/a.whl"),
        ("a @ https://ci:two words@h.invalid/a.whl", "a @ https://****@h.invalid/a.whl"),
        ("a @ git+https://t0ken@h.invalid/a.git@v1", "a @ git+https://****@h.invalid/a.git@v1"),
        ("a @ https://h.invalid/a.whl?v=2&X-Amz-Signature=f00d#sha256=1", "a @ https://h.invalid/a.whl?v=2&X-Amz-Signature=****#sha256=1"),
        ("a @ https://h.invalid/glpat-Abcdefghij0123456789/a.whl", "a @ https://h.invalid/****/a.whl"),
        ("a @ git+ssh://git@h.invalid/a.git@v1", None),
        ("a @ git+https://h.invalid:8443/a.git@v1", None),
        ("a @ https://ci:${PASSWORD}@h.invalid/a.whl?token=${TOKEN}", None),
        ("google-auth==2.30.0", None),
    ],
)  # fmt: skip
def test_every_key_that_takes_a_requirement_masks_its_credentials(typed, shown):
    jax = jax_with(package=typed, requires=[typed], build_constraints=[typed], cuda={"requires": [typed]})
    assert {jax.package, *jax.requires, *jax.build_constraints, *jax.cuda.requires} == {shown or typed}
    assert revealed(jax.package) == typed


@pytest.mark.parametrize(
    ("name", "value", "is_secret"),
    [
        ("HF_TOKEN", "abcd", True),
        ("PGPASSWORD", 123456, True),
        ("AWS_ACCESS_KEY_ID", "abcd", True),
        ("db_pass", "abcd", True),
        ("LICENCE", "0123456789abcdef0123456789abcdef", True),
        ("HEADER", "Bearer abcdefgh", True),
        ("http_proxy", "me:abcd@proxy.invalid:8", True),
        ("FLAGS", "--fast --api-key=abcd", True),
        ("TOKENIZERS_PARALLELISM", "false", False),
        ("HF_HUB_DISABLE_IMPLICIT_TOKEN", 1, False),
        ("HF_TOKEN_PATH", "/run/token", False),
        ("XLA_FLAGS", "--xla_disable_hlo_passes=fusion --xla_dump_hlo_pass_re=.*", False),
    ],
)
def test_a_variable_is_secret_by_its_name_or_its_value(name, value, is_secret):
    libraries = {"jax": {"environment": {name: value}}, "next": {"like": "jax"}}
    environment = environment_for("next", load_settings(ROOT / "config", {"libraries": libraries}))
    assert (str(value) not in json.dumps(environment.settings.environment)) == is_secret
    assert environment.settings.environment | environment.credentials() == {name: str(value)}


def test_stored_results_cannot_send_a_password_to_another_host():
    index = jax_with(index=f"https://ci:{PASSWORD}@h.invalid").index
    assert revealed(f"{index}.other.invalid") == "https://h.invalid.other.invalid"


def test_a_secret_is_masked_where_text_was_cut_and_a_short_one_only_as_a_word():
    jax_with(environment={"A_TOKEN": LICENCE, "B_TOKEN": "ten"})
    filler = " " * 200
    assert without_secrets(f"{LICENCE[3:]}{filler}{LICENCE[:-3]}") == f"{MASK}{filler}{MASK}"
    assert without_secrets("tensor ten") == f"tensor {MASK}"


def test_a_worker_does_not_start_with_a_mask_for_its_credential(tmp_path):
    entry = plant(tmp_path, "lib") | {"environment": VARIABLES}
    environment = environment_for(
        "lib", load_settings(ROOT / "config", {"libraries": {"lib": entry}, "cache": tmp_path})
    )
    del os.environ[VARIABLE]
    with pytest.raises(OpjuryError, match="DEMO_TOKEN is masked"):
        Worker(environment, Limits())


@pytest.mark.parametrize("text", ["A_TOKEN: {0}: x", "A_TOKEN: {0}\nA_TOKEN: {0}", "A_TOKEN: *{0}", "A_TOKEN: !{0} x"])
def test_a_fault_in_the_yaml_does_not_quote_its_line(text):
    with pytest.raises(OpjuryError, match=r"line \d, column \d+") as error:
        parse(text.format(LICENCE), "opjury.yaml")
    assert LICENCE not in str(error.value)
