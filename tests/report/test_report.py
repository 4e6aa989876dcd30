"""The report in headless Chromium, and markup in all that is written from a run."""

import ast
import json
import shutil
from xml.etree import ElementTree

import pytest
from planted import campaign_config, plant, read_lines, snakemake
from playwright.sync_api import expect, sync_playwright

from opjury.releases.baseline import Baseline
from opjury.releases.gate import judge_run
from opjury.releases.known import read_known
from opjury.report.gate import write_junit, write_markdown
from opjury.report.pages import write_report
from opjury.store.findings import DEFECTS
from opjury.store.folder import Results, write_lines

MARKUP = "</script><img src=x onerror=document.title='run'> ]]> [a](b) | \x1b[2J"
VISIBLE = MARKUP.partition(" \x1b")[0]
FAULTY = f"""
def tanh(input):
    return np.where(input > 1e3, np.nan, _real(np.tanh, input)).astype(input.dtype)

def cumsum(x, axis):
    if type(axis) is int and axis > 99:
        raise RuntimeError("INTERNAL ASSERT FAILED " + {MARKUP!r} + "\\rimport injected")
    return _real(np.cumsum, x, axis=axis)
"""
PICKY = f"""
def tanh(input):
    if (input > 1e3).any():
        raise ValueError({MARKUP!r})
    return _real(np.tanh, input)
"""


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    libraries = {name: plant(folder, name, source) for name, source in (("faulty", FAULTY), ("picky", PICKY))}
    entries = [{"match": {"kind": "value"}, "reason": MARKUP}, {"match": {"api": MARKUP}, "reason": "none"}]
    (folder / "known-findings.yaml").write_text(json.dumps({"findings": entries}))
    crashes = {"sources": ["catalog"], "cases_per_api": 100}
    done = snakemake(folder, config=campaign_config(libraries, only_operations=["tanh", "cumsum"], crashes=crashes))
    assert done.returncode == 0, done.stdout
    assert "\x1b[2J" not in done.stdout
    return Results(folder / "results")


def of_kind(results, kind):
    (finding,) = [each for each in results.defects if each.kind == kind]
    return finding


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or pytest.skip("`chromium` is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def page(browser, results):
    """It must ask for nothing but itself, and log no error."""
    with browser.new_context(offline=True, permissions=["clipboard-read"]) as context:
        page, complaints = context.new_page(), []
        page.on("request", lambda request: "index.html" in request.url or complaints.append(request.url))
        page.on("pageerror", lambda error: complaints.append(error))
        page.on("console", lambda message: complaints.append(message.text))
        page.goto((results.folder / "report" / "index.html").as_uri())
        yield page
    assert complaints == []


def test_the_first_screen_says_what_was_tested_and_what_is_worst(page, results):
    expect(page.locator("h1")).to_have_text("opjury found 2 defects (1 known)")
    expect(page.locator("#libraries")).to_contain_text("faulty")
    expect(page.locator("#worst li")).to_have_text([of_kind(results, "crash").title])
    expect(page.locator("#worst li")).to_be_in_viewport()


def test_a_link_opens_its_finding_with_answers_a_plot_and_a_script_to_copy(page, results):
    finding = of_kind(results, "value")
    page.goto(f"{page.url}#{finding.id}")
    page.reload()
    expect(page.locator(".answers tr")).to_contain_text(["1.0", "faulty.tanhnanwrong", "refused"])
    assert page.locator("svg circle.wrong").count() > 10
    page.get_by_role("button", name="Copy").first.click()
    assert page.evaluate("navigator.clipboard.readText()").strip() == results.text_of(finding.repro).strip()
    assert page.locator("pre").last.text_content() == results.text_of(finding.draft)


def test_operations_say_how_to_port_and_coverage_what_was_left_out(page):
    page.get_by_role("link", name="Operations").click()
    page.get_by_role("button", name="tanh").click()
    for text in ("picky.tanh(x)", "x → input", "float64", "wrong: faulty.tanh returns nan"):
        expect(page.locator(".opened")).to_contain_text(text)
    page.get_by_role("link", name="Coverage").click()
    expect(page.locator(".combinations tr").nth(1)).to_have_text("● ● 2", use_inner_text=True)
    page.get_by_text("its operation is not in this run").first.click()
    expect(page.locator("#left-out")).to_contain_text("picky.exp")


def test_markup_stays_text_in_the_report(page, results):
    page.locator("#warnings summary").click()
    expect(page.locator("#warnings li")).to_contain_text(VISIBLE)
    for summary in page.locator(".finding > summary").all():
        summary.click()
    expect(page.locator(".known")).to_contain_text(VISIBLE)
    expect(page.locator(".answers").first).to_contain_text(VISIBLE)
    expect(page.locator(f"[data-id='{of_kind(results, 'crash').id}'] p").first).to_contain_text("<img src=x")
    assert page.locator("img").count() == 0


def test_markup_stays_text_in_the_script_the_draft_and_the_gates_files(results, tmp_path):
    crash = of_kind(results, "crash")
    script = results.text_of(crash.repro)
    assert "<img" in script
    assert not any(word in ast.unparse(ast.parse(script)) for word in ("img", "injected"))
    assert "\\<img" in results.text_of(crash.draft).partition("```")[0]
    ruling = judge_run(
        results.folder, read_known(results.folder.parent / "known-findings.yaml"), Baseline(), DEFECTS, True
    )
    write_junit(ruling, tmp_path / "gate.xml")
    write_markdown(ruling, tmp_path / "gate.md")
    tree = ElementTree.parse(tmp_path / "gate.xml")
    assert VISIBLE in tree.find(".//skipped").get("message")
    assert "<img" in tree.find(".//failure").text
    assert tree.find(".//img") is None
    assert r"\<img src=x onerror=document.title='run'\> \]\]\> \[a\](b) \|" in (tmp_path / "gate.md").read_text()


def test_5000_findings_are_searched_filtered_and_sorted_a_page_at_a_time(page, results, tmp_path):
    shutil.copytree(results.folder, tmp_path / "many", ignore=shutil.ignore_patterns("work"))
    pair = [each for each in read_lines(results.folder / "findings.jsonl") if each["draft"]]
    many = [pair[n % 2] | {"id": f"{n:012}", "title": f"number <{n}>", "occurrences": n} for n in range(5000)]
    write_lines(tmp_path / "many" / "findings.jsonl", many)
    (tmp_path / "many" / "summary.json").write_text(json.dumps(results.summary | {"verdicts": {"wrong": len(many)}}))
    write_report(Results(tmp_path / "many"), tmp_path / "index.html")
    page.goto((tmp_path / "index.html").as_uri())
    rows, count = page.locator(".finding"), page.locator("[data-tab=findings] .count")
    expect(rows).to_have_count(60)
    page.get_by_role("button", name="Show more").click()
    expect(rows).to_have_count(120)
    page.get_by_label("Order").select_option("occurrences")
    expect(rows.first).to_contain_text("number <4999>")
    page.get_by_label("Verdict").select_option("crash")
    expect(count).to_have_text("2,500 of 5,000 findings")
    page.get_by_role("searchbox").fill("NUMBER <499")
    page.reload()  # the address holds the filters
    expect(count).to_have_text("6 of 5,000 findings")
