"""Options, edges, long counts, calling forms and exceptions, against planted libraries.

`careless` has one defect of each kind. `careful` has the same APIs, right or with a clear refusal.
"""

import subprocess
import sys

import pytest
from planted import ADAPTER, plant

from opjury.campaign.runner import Runner
from opjury.catalog import named
from opjury.config import LibrarySettings, Search, StageSettings, Sweeps
from opjury.matching.candidates import candidates
from opjury.runtime.environments import plan_environment

CAREFUL = '''
import types
batched = False

def _vmap(f, xs, axis):
    global batched
    batched = True
    try:
        return np.stack([f(*each) for each in zip(*(np.moveaxis(x, axis, 0) for x in xs))])
    finally:
        batched = False

def multiply(x, y, out=None):
    if not {np.asarray(x).dtype.name, np.asarray(y).dtype.name} <= {"float32", "float64", "int32", "int64"}:
        raise TypeError("the dtype is not supported")
    return np.multiply(x, y, out=out)

def _pooled(x, size, step, divisor):
    windows = np.lib.stride_tricks.sliding_window_view(x.astype("longdouble"), size, -1)[..., ::step, :]
    return (windows.sum(-1) / (divisor or size)).astype(x.dtype)

def avg_pool1d(x, kernel_size, stride, padding, count_include_pad, divisor_override=None, data_format=None):
    """Args:
        kernel_size (int or tuple): of the window.
        data_format (str): "NLC" or "NCL".
    """
    if padding != (0,):
        raise NotImplementedError("padding is not supported")
    x = np.moveaxis(x, -1, 1) if data_format == "NLC" else x
    result = _pooled(x, int(np.ravel(kernel_size)[0]), int(np.ravel(stride)[0]), divisor_override)
    return np.moveaxis(result, 1, -1) if data_format == "NLC" else result

def count_nonzero(x, axis=None, keepdims=False):
    return np.asarray(np.count_nonzero(x, axis, keepdims=keepdims))

def _flip(m, axis=None):
    if m.ndim > 4:
        raise ValueError("flip takes at most four axes")
    return np.flip(m, axis).copy()

numpy = sys.modules[__name__ + ".numpy"] = types.ModuleType(__name__ + ".numpy")
numpy.flip = _flip
'''
CARELESS = '''
def multiply(x, y, out=None, right=multiply):
    if out is not None and not out.flags.c_contiguous:
        return right(x, y)
    if isinstance(y, float):
        y = round(y)
    return right(x, y, out) + batched if batched else right(x, y, out)

def _pooled(x, size, step, divisor, right=_pooled):
    return right(x, size, step, divisor if step == 2 else None)

def avg_pool1d(x, kernel_size, stride, padding, count_include_pad, divisor_override=None, data_format=None,
               _right=avg_pool1d):
    """Args:
        kernel_size (int or tuple): of the window.
        data_format (str): "NLC" or "NCL".
    """
    (size,) = kernel_size
    result = _right(x, size, stride, padding, count_include_pad, divisor_override, data_format)
    return np.moveaxis(result, -1, 1) if data_format == "NLC" else result

def count_nonzero(x, axis=None, keepdims=False):
    counter = "uint8" if x.dtype == "bool" else "int64"
    return np.asarray((x != 0).sum(axis, keepdims=keepdims, dtype=counter)).astype("int64")

def _flip(m, axis=None):
    m.size // len(m) if m.ndim else None
    return np.flip(m, axis).copy()

numpy.flip = _flip
'''
MODES = {"vmap": "result = {0}._vmap(f, xs, 0)"}
OPERATIONS = ("multiply", "avg_pool1d", "count_nonzero", "flip")


def planted(folder, name, source):
    modes = {mode: template.format(name) for mode, template in MODES.items()}
    adapter = ADAPTER.format(folder=str(folder), name=name) + f"DIALECT = DIALECT._replace(modes={modes!r})\n"
    (folder / f"{name}_adapter.py").write_text(adapter)
    entry = plant(folder, name, source) | {"namespaces": [name, f"{name}.numpy"]}
    return plan_environment(name, LibrarySettings(**entry), folder, folder)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("reach")


@pytest.fixture(scope="module")
def tested(folder):
    libraries = [planted(folder, "careful", CAREFUL), planted(folder, "careless", CAREFUL + CARELESS)]
    settings = StageSettings(modes=["value", "forms"], sweeps=Sweeps(signatures=8, values=256), search=Search(cases=0))
    with Runner.start(libraries, settings) as runner:
        apis = [api for library in runner.libraries.values() for api in library.apis]
        found = candidates(apis, list(map(named, OPERATIONS)))
        return {operation.name: runner.test(operation, own) for operation, own in found.items()}


def defects(tested, library):
    published = (each for one in tested.values() for each in one.published)
    return [
        each for each in published if each.finding.library == library and each.finding.verdict in ("wrong", "raises")
    ]


def test_each_planted_defect_is_one_finding(tested):
    assert sorted((each.finding.operation, each.finding.failure_class) for each in defects(tested, "careless")) == [
        ("avg_pool1d", "data-format/value"),
        ("avg_pool1d", "raises/spelling/kernel_size"),
        ("avg_pool1d", "real/ordinary/value"),
        ("count_nonzero", "bool/ordinary/value"),
        ("flip", "raises/ZeroDivisionError"),
        ("multiply", "out/value"),
        ("multiply", "scalar/value"),
        ("multiply", "vmap/value"),
    ]


def test_right_answers_and_clear_refusals_give_no_finding(tested):
    assert all(any(name.startswith("careful.") for name in each.validation.members) for each in tested.values())
    assert [each.finding.title for each in defects(tested, "careful")] == []


def test_a_finding_names_its_option_and_what_promises_a_result(tested):
    by_class = {each.finding.failure_class: each.finding for each in defects(tested, "careless")}
    assert "with divisor_override=" in by_class["real/ordinary/value"].title
    assert "It follows numpy.flip" in by_class["raises/ZeroDivisionError"].why
    assert "documentation allows this `kernel_size`" in by_class["raises/spelling/kernel_size"].why


def test_the_parameters_that_were_varied_are_known(tested):
    varied = {
        name
        for each in tested["avg_pool1d"].screenings.values()
        for name in each["varied"].get("careful.avg_pool1d", ())
    }
    assert varied == {"divisor_override", "data_format"}


def test_scripts_fail_until_the_defects_are_repaired(tested, folder):
    def statuses():
        scripts = (each.script for each in defects(tested, "careless"))
        return {subprocess.run([sys.executable, "-B", "-c", each], capture_output=True).returncode for each in scripts}

    assert statuses() == {1}
    planted(folder, "careless", CAREFUL)
    assert statuses() == {0}
