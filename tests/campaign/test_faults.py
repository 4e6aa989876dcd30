"""Faults in a running campaign. Afterwards it has the findings of an undisturbed one, and has left nothing behind."""

import os
import shutil
import signal
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
from planted import ADAPTER, CLEAN, build_wheel, campaign_config, finish, plant, read_lines, start_snakemake
from processes import reader_of, wait_until

from opjury.campaign.recovery import Owner
from opjury.store.archive import FULL_DISK_BYTES

# One call alone shows the defect, and the faults strike in that call. So a lost call is a lost finding.
LIBRARY = """
def tanh(x):
    if x.size == 1 << 16:
        _strike()
    return np.where((x.dtype == "float16") & (x == np.float16(0.3337)), 9, _real(np.tanh, x)).astype(x.dtype)

def _strike():
    here = {folder!r}
    if os.path.exists(here + "/misbehaviour"):
        exec(open(here + "/misbehaviour").read())
    elif os.path.exists(here + "/trap"):
        with open(here + "/trap"):
            while os.path.exists(here + "/trap") or os.path.exists(here + "/trapped"):
                time.sleep(0.01)
"""


class Campaign:
    def __init__(self, folder, scratch, source=""):
        self.folder, self.scratch, self.through = folder, scratch, ()
        self.results = folder / "results"
        library = plant(folder, "demo", LIBRARY.format(folder=str(folder)) + source)
        sweeps = {"signatures": 2, "values": 256, "min_cases": 0}
        settings = {"only_operations": ["tanh"], "sweeps": sweeps, "search": {"cases": 16}, "limits": {"seconds": 600}}
        self.config = campaign_config({"demo": library}, cache=str(folder / "cache"), **settings)

    def start(self):
        through = (*self.through, "env", "--default-signal", f"TMPDIR={self.scratch}")
        return start_snakemake(self.folder, "differential", config=self.config, through=through, process_group=0)

    def trapped(self):
        """Snakemake, and the worker's child once it is in the call that matters."""
        trap = self.folder / "trap"
        trap.touch()
        run = self.start()
        child = wait_until(lambda: reader_of(trap) or run.poll() is not None)
        assert run.poll() is None, finish(run).stdout
        trap.rename(self.folder / "trapped")  # so that it catches no other
        return run, child

    def release(self):
        (self.folder / "trapped").unlink()

    def processes(self):
        found = []
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                if process.environ().get("TMPDIR", "").startswith(str(self.scratch)):
                    found.append(process)
        return found

    def assert_nothing_is_left(self):
        wait_until(lambda: not self.processes())
        assert list(self.scratch.glob("opjury*")) == []
        assert list(self.results.rglob("*.partial")) == []

    def ids(self, run=None):
        done = finish(run or self.start())
        assert done.returncode == 0, done.stdout
        self.assert_nothing_is_left()
        assert (self.results / "complete").exists()
        return [each["id"] for each in read_lines(self.results / "findings.jsonl")]


@pytest.fixture
def scratch():
    with tempfile.TemporaryDirectory() as folder:  # pytest's are too long for a socket's address
        yield Path(folder)


@pytest.fixture
def campaign(tmp_path, scratch):
    return Campaign(tmp_path, scratch)


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    with tempfile.TemporaryDirectory() as scratch:
        campaign = Campaign(tmp_path_factory.mktemp("undisturbed"), Path(scratch))
        ids = campaign.ids()
    (finding,) = read_lines(campaign.results / "findings.jsonl")
    assert (finding["verdict"], finding["occurrences"]) == ("wrong", 1)
    return ids


@pytest.mark.parametrize(
    ("generations", "number"),
    [(0, "SIGKILL"), (0, "SIGINT"), (0, "SIGSTOP"), (1, "SIGKILL"), (1, "SIGSTOP"), (2, "SIGKILL"), (2, "SIGSTOP")],
    ids=lambda each: each if isinstance(each, str) else ("worker", "its fork server", "the shared import")[each],
)
def test_a_process_is_killed_or_frozen(campaign, undisturbed, generations, number):
    run, child = campaign.trapped()
    [child, *child.parents()][generations].send_signal(signal.Signals[number])
    campaign.release()
    assert campaign.ids(run) == undisturbed


@pytest.mark.parametrize("number", ["SIGKILL", "SIGSTOP"])
def test_the_server_that_forks_jobs_is_killed_or_frozen(campaign, undisturbed, number):
    run, _ = campaign.trapped()
    (server,) = [each for each in psutil.Process(run.pid).children() if "opjury.campaign.forking" in each.cmdline()]
    server.send_signal(signal.Signals[number])
    campaign.release()
    assert campaign.ids(run) == undisturbed


@pytest.mark.parametrize(("send", "number"), [(os.killpg, signal.SIGINT), (os.kill, signal.SIGKILL)], ids=["^C", "-9"])
def test_snakemake_is_stopped(campaign, undisturbed, send, number):
    run, _ = campaign.trapped()
    assert list(campaign.results.rglob("*.partial"))
    send(run.pid, number)
    assert finish(run).returncode != 0
    campaign.assert_nothing_is_left()
    assert campaign.ids() == undisturbed


def test_everything_is_killed_at_once_as_by_a_power_cut(campaign, undisturbed):
    run, _ = campaign.trapped()
    processes = campaign.processes()
    for number in (signal.SIGSTOP, signal.SIGKILL):
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                process.send_signal(number)
    finish(run)
    assert list(campaign.results.rglob("*.partial"))
    for folder in campaign.scratch.glob("opjury*"):  # as a reboot does
        shutil.rmtree(folder)
    assert campaign.ids() == undisturbed


def test_the_lock_of_a_living_run_stays(campaign, undisturbed):
    run, _ = campaign.trapped()
    second = finish(campaign.start())
    assert second.returncode != 0
    assert "Directory cannot be locked" in second.stdout
    campaign.release()
    assert campaign.ids(run) == undisturbed


def test_the_lock_of_another_workflow_or_of_a_cluster_stays(tmp_path):
    locks = tmp_path / "locks"
    locks.mkdir()
    (locks / "0.output.lock").write_text("aligned.bam\n")
    (locks / "1.output.lock").write_text("results/work/matching.json\n")
    owner = Owner(tmp_path, Path("results"))
    owner.note_executor(on_cluster=True)
    assert "Cancel its jobs" in owner.take_over()[0]
    assert len(list(locks.iterdir())) == 2
    owner.note_executor(on_cluster=False)
    assert "lock is lifted" in owner.take_over()[0]
    assert [each.name for each in locks.iterdir()] == ["0.output.lock"]


def test_a_shard_is_truncated(campaign, undisturbed):
    run, _ = campaign.trapped()
    record = campaign.results / "work" / "libraries" / "demo" / "record-1-of-1.h5"
    wait_until((campaign.results / "work" / "matching.json").exists)
    os.truncate(record, record.stat().st_size // 2)
    campaign.release()
    finish(run)  # whether it reads that file again is a matter of timing
    sweep = record.with_name("sweep-1-of-1.h5")
    assert campaign.ids() == undisturbed

    for path in (sweep, campaign.results / "campaign.h5"):
        os.truncate(path, path.stat().st_size // 2)
    campaign.config["search"] = {"cases": 17}  # so that the sweep is needed
    assert campaign.ids() == undisturbed
    assert "Nothing to be done" in finish(campaign.start()).stdout


@pytest.fixture
def small_disk(campaign):
    """The results and the scratch folders go on a small filesystem, in a namespace that needs no root."""
    mount = f'mount -t tmpfs -o size={2 * FULL_DISK_BYTES} none "$0" && echo mounted && cat'
    command = ["unshare", "--user", "--map-root-user", "--mount", "sh", "-c", mount, campaign.scratch]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        if not holder.stdout.readline():
            pytest.skip("this machine allows no user namespace, in which to mount a small disk")
        enter = ("nsenter", f"--target={holder.pid}", "--user", "--mount", "--preserve-credentials")
        campaign.through = (*enter, "env", f"--chdir={campaign.folder}")
        campaign.config["results"] = str(campaign.scratch / "results")
        disk = Path(f"/proc/{holder.pid}/root{campaign.scratch}")
        campaign.results = disk / "results"
        yield disk


def test_the_disk_fills(campaign, undisturbed, small_disk):
    run, _ = campaign.trapped()
    with pytest.raises(OSError, match="No space left"):
        (small_disk / "ballast").write_bytes(bytes(2 * FULL_DISK_BYTES))
    campaign.release()
    failed = finish(run)
    assert failed.returncode != 0
    assert "is full. Make room" in failed.stdout
    assert not (campaign.results / "complete").exists()
    (small_disk / "ballast").unlink()
    assert campaign.ids() == undisturbed
    assert list(small_disk.glob("opjury*")) == []


@pytest.mark.parametrize(
    "misbehaviour",
    [
        # More than a child may write to one file.
        "for _ in range(700): print('x' * (1 << 20)); os.write(2, bytes(1 << 20))",
        "os.closerange(0, 1024)",
        "sys.stdout.close(); os.close(2)",
    ],
    ids=["floods", "closes all", "closes its streams"],
)
def test_a_library_abuses_its_descriptors(tmp_path, scratch, undisturbed, misbehaviour):
    (tmp_path / "misbehaviour").write_text(misbehaviour)
    # It prints in every call, and at its import it does the same to its streams.
    source = """
_quiet = tanh
def tanh(x):
    print("tanh", flush=True)
    return _quiet(x)
print("x" * (1 << 22)); sys.stdout.close(); os.close(2)
"""
    campaign = Campaign(tmp_path, scratch, source)
    assert campaign.ids() == undisturbed
    (group,) = read_lines(campaign.results / "groups.jsonl")
    assert set(group["apis"][0]["dtypes"]) == {"float16", "float32", "float64"}
    assert group["apis"][0]["outcomes"].keys() == {"ok", "error"}


def built_from_a_wheel(campaign, cache):
    """Python runs the wheel's `.pth` file whenever it starts, and so while uv compiles the bytecode."""
    folder = cache.parent
    wait = f"any(__import__('time').sleep(0.02) for _ in iter(lambda: os.path.exists({str(folder / 'slow')!r}), False))"
    hold = f"import os; open({str(folder / 'building')!r}, 'w').close(); {wait}\n"
    source = (folder / "demo.py").read_text().removeprefix(CLEAN)
    wheel = next(folder.glob("*.whl"), None) or build_wheel(folder, "1.0", source, {"hold.pth": hold})
    adapter = campaign.folder / "adapter.py"
    adapter.write_text(ADAPTER.format(folder="", name="demo"))
    library = {"wheel": str(wheel), "requires": ["numpy"], "adapter": str(adapter), "namespaces": ["demo"]}
    campaign.config |= {"libraries": {"demo": library}, "cache": str(cache)}
    return campaign


@pytest.mark.real
def test_a_build_is_killed_and_then_two_runs_build_at_once(tmp_path, undisturbed, campaign):
    cache = tmp_path / "cache"
    built_from_a_wheel(campaign, cache)
    (tmp_path / "slow").touch()
    run = campaign.start()
    wait_until((tmp_path / "building").exists)
    (job,) = [each.parent() for each in campaign.processes() if each.name() == "uv"]
    job.kill()  # its installer lives on
    assert finish(run).returncode != 0
    (environment,) = [each for each in (cache / "environments").iterdir() if each.is_dir()]
    assert not (environment / "complete").exists()

    with tempfile.TemporaryDirectory() as scratch:
        other = built_from_a_wheel(Campaign(tmp_path / "other", Path(scratch)), cache)
        runs = {each: each.start() for each in (campaign, other)}
        lock = f":{environment.with_name(environment.name + '.lock').stat().st_ino} "
        wait_until(lambda: sum("->" in row and lock in row for row in Path("/proc/locks").read_text().split("\n")) == 2)
        (tmp_path / "slow").unlink()
        assert [each.ids(run) for each, run in runs.items()] == [undisturbed] * 2
