"""The runner, driven from a test as the `trial` command drives it: every step in one process."""

from planted import environment

from opjury.campaign.runner import Runner
from opjury.catalog import named
from opjury.config import Search, StageSettings, Sweeps
from opjury.report.terminal import show_tested

WRONG = "def tanh(x): return np.where(x > 50, np.nan, _real(np.tanh, x)).astype(x.dtype)"
UNLIKE = "def tanh(x, scale): return x"


def test_one_operation_goes_from_its_candidates_to_a_finding(tmp_path, capsys):
    sources = {"able": "", "baker": WRONG, "charlie": UNLIKE}
    settings = StageSettings(
        modes=["value", "gradient"], sweeps=Sweeps(signatures=4, values=512), search=Search(cases=32)
    )
    with Runner.start([environment(tmp_path, *each) for each in sources.items()], settings) as runner:
        tested = runner.test(named("tanh"), [each.by_name[f"{name}.tanh"] for name, each in runner.libraries.items()])
        show_tested(tested, runner.libraries)
    assert tested.validation.members == ["able.tanh", "baker.tanh"]
    assert [each.finding.apis for each in tested.published if each.finding.is_defect] == [["baker.tanh"]]
    printed = capsys.readouterr().out
    assert "WRONG baker.tanh returns nan instead of 1.0" in printed
    assert "excluded charlie.tanh(x, scale): it requires `scale`" in printed
    assert "untested able.tanh: the library's adapter has no gradients" in printed


def test_an_api_that_is_composed_of_many_functions_gets_fewer_signatures(tmp_path):
    composed = "def cumsum(x, axis): return [(lambda: x)() for _ in range(2000)] and _real(np.cumsum, x, axis=axis)"
    libraries = [environment(tmp_path, "plain"), environment(tmp_path, "composed", composed)]
    with Runner.start(libraries, StageSettings(sweeps=Sweeps(signatures=18, min_cases=0))) as runner:
        swept = runner.sweep(runner.sweep_plan(named("cumsum")), ["plain.cumsum", "composed.cumsum"])
    plain, composed = ({index for index, x in each.outcomes.items() if x.status == "ok"} for each in swept.values())
    assert len(plain) / 4 < len(composed) < len(plain)
