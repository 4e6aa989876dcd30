"""The report in headless Chromium, and markup in all that is written from a run."""

import ast
import json
import re
import shutil
from collections import Counter
from xml.etree import ElementTree

import pytest
from planted import campaign_config, plant, read_lines, snakemake
from playwright.sync_api import expect, sync_playwright

from opjury.releases.baseline import Baseline
from opjury.releases.gate import judge_run
from opjury.releases.known import read_known
from opjury.report.gate import write_junit, write_markdown
from opjury.report.pages import closing_message, write_report
from opjury.store.findings import DEFECTS, VERDICTS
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


@pytest.fixture
def show(page, results, tmp_path):
    """Open the report of a copy of the results, with some keys of the summary and some whole files replaced."""

    def show(address="", summary=None, texts=None, **files):
        folder = tmp_path / "results"
        shutil.copytree(results.folder, folder, ignore=shutil.ignore_patterns("work", "logs"), dirs_exist_ok=True)
        for name, lines in files.items():
            write_lines(folder / f"{name}.jsonl", lines)
        for name, text in (texts or {}).items():
            (folder / name).write_text(text)
        verdicts = Counter(each["verdict"] for each in read_lines(folder / "findings.jsonl"))
        (folder / "summary.json").write_text(json.dumps(results.summary | {"verdicts": verdicts} | (summary or {})))
        write_report(Results(folder), folder / "report" / "index.html")
        page.goto("about:blank")
        page.goto((folder / "report" / "index.html").as_uri() + address)
        return Results(folder)

    return show


@pytest.fixture
def made(results):
    """Make a line of findings.jsonl from the planted wrong value, with nothing that ranking decides."""
    plain = {"shortlisted": False, "score": {}, "grouped_under": None, "cause": None, "known": None, "flaky": False}
    line = of_kind(results, "value").model_dump() | plain
    return lambda number, **fields: line | {"id": id_of(number), "title": f"number <{number}>"} | fields


def id_of(number):
    return f"a{number:05}abcdef"


def visit(page, address):
    page.goto(page.url.partition("#")[0] + address)


def shown(page, selector):
    return page.locator(f"section:not([hidden]) {selector}")


def expect_entries(page, *numbers):
    expect(shown(page, ".rows > .finding > summary")).to_have_text([re.compile(f"^[^<]*<{n}>") for n in numbers])


def row_of(page, number):
    return page.locator(f".finding[data-id='{id_of(number)}']")


def choose(page, **choices):
    for label, value in choices.items():
        page.get_by_role("combobox", name=label).select_option(value)


def checks_of(page, name):
    """Ask Coverage about a name, and return the first answer."""
    page.get_by_role("link", name="Coverage").click()
    shown(page, "[type=search][placeholder^='A name']").fill(name)
    return page.locator(".api").first


def test_the_first_screen_has_the_shortlist(page, show, made):
    known = {"reason": "reported"}
    show(findings=[made(1), made(2, shortlisted=True), made(3, known=known), made(4, verdict="inaccurate")])
    expect(page.locator("h1")).to_have_text("opjury found 4 defects (1 known)")
    expect(page.locator("#libraries tr").nth(1).locator(".number")).to_contain_text(["1", "3", "0", "0", "0", "1"])
    expect_entries(page, 2)
    expect(row_of(page, 2)).to_be_in_viewport()
    page.get_by_role("searchbox").fill("<4>")  # a search is not held to the shortlist
    expect_entries(page, 4)
    page.get_by_role("searchbox").fill("")
    page.get_by_role("link", name="Show the other 3 too").click()
    expect_entries(page, 1, 2, 3, 4)
    page.reload()
    expect_entries(page, 1, 2, 3, 4)


def test_without_a_shortlist_all_defects_are_shown_and_the_page_says_so(page, show, made):
    message = closing_message(show(findings=[made(1), made(2, known={"reason": "reported"})]))
    expect_entries(page, 1, 2)
    expect(shown(page, ".remark")).to_have_text("Nothing is shortlisted, so all are listed.")
    assert f"Nothing is shortlisted. The first of all new defects:\n  {id_of(1)}  number <1>\n" in message
    assert id_of(2) not in message


def test_the_closing_message_counts_the_shortlist_and_lets_no_library_fill_it(show, made, results):
    findings = [made(n, shortlisted=True) for n in range(10)] + [made(10, library="picky", shortlisted=True)]
    findings += [made(11, grouped_under=id_of(0)), made(12, title=MARKUP, library="picky", shortlisted=True)]
    others = {"programs": {"judged": 1, "libraries": {}}, "stateful": {"apis": 2, "libraries": {}}}
    lines = closing_message(show(findings=findings, summary=others)).splitlines()
    assert re.fullmatch(
        r"In faulty and picky, opjury compared 4 APIs for 2 operations, ran \d+ mutants of 4 callables, "
        r"compiled 1 program and tested 2 stateful or random APIs\.",
        lines[0],
    )
    assert lines[1] == "Findings: 13 wrong. Grouped by cause, the 13 defects make 12 entries."
    assert lines[2] == "Shortlisted as most likely to be fixed: faulty 10, picky 2. Start with:"
    assert [line.split()[0] for line in lines[3:10]] == list(map(id_of, (0, 10, 1, 12, 2, 3, 4)))
    assert lines[6].endswith(VISIBLE + r" \x1b[2J")


def test_the_header_the_table_and_the_closing_message_count_apis_alike(page, show, results):
    members_only = results.summary["funnel"] | {"matched_apis": 3}
    assert "compared 4 APIs" in closing_message(show(summary={"funnel": members_only}))
    expect(page.locator("#work")).to_contain_text("Compared 4 APIs")
    expect(page.locator("#libraries").get_by_text("2 of 5")).to_have_count(2)
    ids = page.evaluate("[...document.querySelectorAll('[id]')].map((each) => each.id)")
    assert len(ids) == len(set(ids))


def test_the_address_keeps_the_filters_and_the_open_finding_across_tabs_and_history(page, show, made):
    show(findings=[made(1), made(2, library="picky"), made(3, library="picky", verdict="crash")])
    choose(page, Library="picky", Verdict="wrong")
    row_of(page, 2).locator("summary").click()
    link = page.url

    def expect_both():
        expect_entries(page, 2)
        expect(row_of(page, 2).locator(".answers")).to_be_visible()
        expect(page.get_by_role("combobox", name="Library")).to_have_value("picky")
        expect(page.get_by_role("combobox", name="Verdict")).to_have_value("wrong")

    page.get_by_role("link", name="Operations").click()
    shown(page, "[placeholder^='Search operations']").press_sequentially("tanh")
    page.get_by_role("link", name="Findings").click()
    expect_both()
    page.go_back()
    expect(shown(page, "[type=search]")).to_have_value("tanh")
    page.go_back()  # all four keystrokes are one step
    expect(shown(page, ".count")).to_have_text("2 of 2 operations")
    page.go_back()
    expect_both()
    page.go_back()
    expect_entries(page, 2, 3)
    page.go_forward()
    expect_both()
    page.goto("about:blank")
    page.goto(link)
    expect_both()
    row_of(page, 2).locator("summary").click()
    assert id_of(2) not in page.url


def test_released_links_work_and_a_link_to_nothing_says_so(page, show, made):
    findings = [made(1, shortlisted=True), made(2, merged_ids=["b" * 12]), made(3, verdict="convention")]
    show("#findings?library=faulty&verdict=wrong", findings=findings)
    expect_entries(page, 1, 2)
    for address, number in ((id_of(3), 3), ("b" * 12, 2), (id_of(1)[:8].upper(), 1)):
        visit(page, f"#{address}")
        expect_entries(page, number)
        expect(shown(page, ".answers")).to_be_visible()
    for address, notice, numbers in (
        ("#0123456789ab", "no finding with the id 0123456789ab", ()),
        ("#findings?verdict=wrong&id=%3Cimg%3E", "no finding with the id <img>", (1, 2)),
        ("#findings?library=jax", "library=jax, which this report does not have", (1, 2)),
        (f"#findings?verdict=crash&id={id_of(2)}", "does not pass the filters", (2,)),
    ):
        visit(page, address)
        expect(shown(page, ".notices")).to_contain_text(notice)
        expect_entries(page, *numbers)


def test_findings_are_filtered_to_public_and_not_flaky_ones(page, show, made):
    show(findings=[made(1), made(2, scope="developer"), made(3, flaky=True)])
    choose(page, Scope="public")
    expect_entries(page, 1, 3)
    choose(page, Flakiness="not flaky")
    page.reload()
    expect_entries(page, 1)


def test_findings_with_one_cause_are_one_entry_with_one_draft(page, show, made, results):
    lead, cause = of_kind(results, "value"), "They share `tanh_kernel`."
    script = "# A heading that the draft lacks.\nimport faulty\nassert faulty.tanh  # \U0001f600 once\n"
    draft = f"# The only draft \U0001f600\n\n```python\n{script.partition(chr(10))[2]}```\nThe end.\n"
    member = {"grouped_under": id_of(1), "cause": cause, "repro": "repro/member.py"}
    findings = [made(1, cause=cause, shortlisted=True), made(2), *(made(n, **member) for n in range(3, 12))]
    texts = {lead.repro: script, lead.draft: draft, "repro/member.py": "import member\n"}
    findings[1] |= {"repro": None, "draft": None}
    folder = show(findings=[*findings, made(12, library="picky", **member)], texts=texts).folder
    source = (folder / "report" / "index.html").read_text()
    assert (source.count("The only draft"), source.count("assert faulty.tanh")) == (1, 1)
    expect_entries(page, 1)
    expect(shown(page, ".count")).to_have_text("11 of 12 defects, in 1 entry")
    expect(row_of(page, 1)).to_contain_text("+10 with this cause")
    choose(page, Library="picky")
    expect(row_of(page, 1)).to_contain_text("Listed for: number <12>")
    row_of(page, 1).locator("summary").click()
    expect(shown(page, ".cause > p code")).to_have_text("tanh_kernel")
    row_of(page, 12).locator("summary").click()
    page.reload()
    expect(row_of(page, 12).locator("pre").last).to_be_visible()
    assert row_of(page, 12).locator("pre").all_text_contents()[-2:] == ["import member\n", draft]
    visit(page, f"#{id_of(11)}")
    expect(row_of(page, 11).locator("> summary")).to_be_in_viewport()
    expect(row_of(page, 11).locator(".answers")).to_be_visible()
    page.get_by_role("searchbox").fill(id_of(5))
    expect(row_of(page, 1)).to_contain_text("Listed for: number <5>")


def test_an_open_finding_has_its_score_its_outputs_and_the_documentation(page, show, made):
    evidence = {"expected_output": "[[1],\n [2]]", "actual_output": MARKUP, "docs": [{"api": "f", "text": MARKUP}]}
    show(f"#{id_of(1)}", findings=[made(1, score={"it is rare": -5, "another library is right": 20}, **evidence)])
    expect(shown(page, ".facts")).to_contain_text("Why it ranks hereanother library is right (+20); it is rare (")
    assert shown(page, ".outputs pre").first.text_content() == "[[1],\n [2]]"
    expect(shown(page, ".outputs pre").last).to_contain_text(VISIBLE)
    expect(shown(page, "blockquote")).to_contain_text(VISIBLE)
    assert page.locator("img").count() == 0


def test_verdicts_conventions_and_reasons_are_explained(page, show, made, results):
    reason = "Subnormal numbers may be treated as zero."
    convention = {"verdict": "convention", "symptom": "subnormal-flush", "why": f"{reason} Source: a page."}
    groups = results.lines("groups")
    groups[0]["apis"][0]["untested_modes"] = {"compiled": "it takes `compiled.signatures` of 3 or more"}
    reasons = ["it is not in `only_operations`", "crashes.cases ran out", "it needs `<img src=x>`"]
    show(
        "#findings?verdict=all",
        findings=[made(1, title="faulty, subnormal-flush: tanh of `x` is 0", **convention)],
        groups=groups,
        unseeded_apis=[{"library": "faulty", "api": f"faulty.f{n}", "reason": why} for n, why in enumerate(reasons)],
    )
    expect(row_of(page, 1)).to_have_text(f"conventionvaluetanh of x is 0{reason}")
    page.get_by_text("What the verdicts and tags mean").click()
    answers = ["right", "tolerated", "undecided", "refused", "differs"]
    expect(page.locator("#legend dt:visible")).to_contain_text([*VERDICTS, *answers])
    visit(page, "#operations?id=tanh")
    expect(page.locator(".opened")).to_contain_text(f"convention: {reason}")
    visit(page, "#coverage")
    expect(page.locator("#untested code")).to_have_text(["<img src=x>"])
    assert not re.search(r"`|only_operations|crashes\.cases|signatures", page.locator("#untested").inner_text())


def test_a_link_opens_its_finding_with_answers_a_plot_and_a_script_to_copy(page, results):
    finding = of_kind(results, "value")
    visit(page, f"#{finding.id}")
    page.reload()
    expect(page.locator(".answers tr")).to_contain_text(["1.0", "faulty.tanhnanwrong", "refused"])
    assert page.locator("svg circle.wrong").count() > 10
    page.get_by_role("button", name="Copy").first.click()
    assert page.evaluate("navigator.clipboard.readText()").strip() == results.text_of(finding.repro).strip()
    assert page.locator("pre").last.text_content() == results.text_of(finding.draft)


def test_operations_say_how_to_port_and_coverage_what_was_left_out(page):
    page.get_by_role("link", name="Operations").click()
    page.get_by_role("button", name="tanh").click()
    for text in ("picky.tanh(x)", "x → input", "float64", "wrong: faulty.tanh"):
        expect(page.locator(".opened")).to_contain_text(text)
    page.get_by_role("link", name="Coverage").click()
    expect(page.locator(".combinations tr").nth(1)).to_have_text("● ● 2", use_inner_text=True)
    page.get_by_text("its operation is not in this run").first.click()
    page.locator("#untested").get_by_role("link", name="picky.exp").click()
    expect(page.locator(".api")).to_contain_text("Its operation is not in this run.")


def test_operations_have_the_crashes_of_their_apis_and_an_exact_name_comes_first(page, show, made, results):
    tanh = next(each for each in results.lines("groups") if each["operation"] == "tanh")
    bag = tanh | {"operation": "embedding_bag", "apis": [tanh["apis"][0] | {"name": "faulty.bag", "aliases": ["f.b"]}]}
    longer = [tanh | {"operation": f"{start}tanh{end}"} for start, end in (("a", ""), ("", "_shrink"))]
    crash = {"verdict": "crash", "operations": ["embeddingbag"]}
    findings = [made(1, apis=["f.b"], **crash | {"operations": ["b"]}), made(2, apis=["faulty._C.bag"], **crash)]
    show("#operations?id=embedding_bag", groups=[*longer, tanh, bag], findings=findings)
    expect(page.locator("tr[data-id=embedding_bag]")).to_contain_text("2 defects")
    expect(page.locator(".opened table")).to_contain_text("crash: number <1>")
    expect(page.locator(".opened .others")).to_contain_text("crash: number <2>")
    page.get_by_role("searchbox").fill("tanh")
    expect(page.locator(".porting button").first).to_have_text("tanh")


def test_coverage_says_which_checks_an_api_had_or_why_it_had_none(page, results):
    mutants = next(each["calls"] for each in results.lines("seeded_apis") if each["api"] == "faulty.tanh")
    answers = {
        "faulty.tanh(x)": [
            "Tested: values, crash fuzzing1 defect",
            "ValuesyesCompared with a reference as tanh",
            "Gradients, compiled, calling forms",
            "noThis check was turned off in this run.",
            f"Crash fuzzingyes{mutants} mutants",
            "ProgramsnoThe library has no compiler.",
            of_kind(results, "value").title.replace("`", ""),
        ],
        "picky.exp": ["Not tested", "ValuesnoIts operation is not in this run.", "limited the check to other"],
        "faulty.nothing": ["Not tested", "ValuesnoIts module was searched, and no callable is listed"],
        "faulty.optim.Adam": ["ValuesnoIts module was not searched", "The stateful target was not run."],
        "jnp.exp": ["jax.numpy.exp", "No searched module starts with jax. This answer is for faulty, picky."],
    }
    for name, texts in answers.items():
        answer = checks_of(page, name)
        for text in texts:
            expect(answer).to_contain_text(text)
    page.get_by_text("The modules that were searched").click()
    expect(page.locator("#modules")).to_contain_text("Values, gradients, compiled, calling formspicky")


def test_coverage_knows_every_target_and_names_as_users_type_them(page, show, results):
    def line(api, **fields):
        return {"library": "faulty", "api": api, "scope": "public", **fields}

    groups = results.lines("groups")
    modes = {"reverse": 4, "forward": 1, "compiled": 2, "out": 3}
    next(each for each in groups if each["operation"] == "tanh")["apis"][0] |= {
        "modes": modes,
        "aliases": ["jax.numpy.t"],
    }
    fuzzed = {"aliases": ["torch._sparse_mm"], "seeds": 2, "calls": 1234, "fuzzed": True}
    adam = {"operation": "adam", "family": "optimizer", "outcomes": {"right": 36}, "held_to": "its rule"}
    programs = {"faulty": {"operations": {"tanh": 7}, "statements": 9, "outcomes": {}}}
    show(
        summary={"programs": {"judged": 7, "libraries": programs}},
        groups=groups,
        seeded_apis=[line("torch.sparse.mm", **fuzzed)],
        unseeded_apis=[line("mindspore.ops.save", reason="it handles files")],
        untested=[line("tensorflow.math.erf", aliases=["tensorflow.erf"], reason="erf: raises TypeError: no")],
        self_checked=[line("torch.nn.functional.fold", modes={"reverse": 2}, reason="", varied=["stride"])],
        stateful=[line("torch.optim.AdamW", untested="no record describes it"), line("torch.optim.Adam", **adam)],
    )
    answers = {
        "torch.optim.Adam": "State or samplingyesCompared with its formula as adam, on 36 inputs",
        "AdamW": "State or samplingnoopjury has no reference for it.",
        "torch.sparse.mm": "Crash fuzzingyes1,234 mutants of 2 valid calls.",
        "torch._sparse_mm": "Also named torch.sparse.mm",
        "ms.ops.save": "Crash fuzzingnoIt handles files.",
        "tf.erf": "It could not be tested as erf. It raises TypeError: no.",
        "F.fold": "Self-checkyesCompared with its own plain call on 2 inputs: reverse mode 2. It varied stride.",
        "jnp.t": "Tested: values, gradients, compiled, calling forms, programs",
    }
    for name, text in answers.items():
        expect(checks_of(page, name)).to_contain_text(text)


@pytest.mark.parametrize("width", [1280, 390])
def test_nothing_runs_off_the_screen(page, show, results, width):
    long = {"library": "faulty", "api": f"faulty.{'long_' * 30}", "reason": f"tanh: raises {'Unbroken' * 60}"}
    page.set_viewport_size({"width": width, "height": 800})
    show(untested=[long])
    addresses = [of_kind(results, "value").id, "operations?id=tanh", f"coverage?q={long['api']}"]
    for address, part in zip(addresses, [".answers", ".opened td", ".checks"], strict=True):
        visit(page, f"#{address}")
        expect(shown(page, part).first).to_be_visible()
        page.evaluate("document.querySelectorAll('details').forEach((each) => (each.show?.(), each.open = true))")
        # A table that scrolls inside the page would leave the page's own width as it is.
        edges = "[document.documentElement, ...document.querySelectorAll('.porting td, .reasons td, .checks td')]"
        right = f"Math.max(...{edges}.map((each) => each.getBoundingClientRect().left + each.scrollWidth))"
        assert page.evaluate(right) <= width
    expect(page.locator(".reasons")).to_contain_text("Unbroken" * 60)


def test_the_search_box_is_a_few_keys_away(page):
    page.keyboard.press("/")
    expect(page.get_by_role("searchbox")).to_be_focused()
    expect(page.get_by_role("searchbox")).to_have_value("")
    page.reload()
    for _ in range(6):  # the warnings, four tabs and the box
        page.keyboard.press("Tab")
    expect(page.get_by_role("searchbox")).to_be_focused()


def test_markup_stays_text_in_the_report(page, results):
    visit(page, "#findings?shortlisted=no")
    expect(page.locator(".finding")).to_have_count(2)
    page.locator("#warnings summary").click()
    expect(page.locator("#warnings li")).to_contain_text(VISIBLE)
    for summary in page.locator(".finding > summary").all():
        summary.click()
    expect(page.locator(".known")).to_contain_text(VISIBLE)
    expect(page.locator(f"[data-id='{of_kind(results, 'value').id}'] .answers")).to_contain_text(VISIBLE)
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


def test_5000_findings_are_searched_filtered_and_sorted_a_page_at_a_time(page, show, made):
    many = [made(n, verdict=("wrong", "crash")[n % 2], occurrences=n) for n in range(5000)]
    apis = [{"library": "picky", "api": f"picky.deep.module.name{n}", "reason": "it is a class"} for n in range(25_000)]
    folder = show(findings=many, untested=apis).folder
    assert (folder / "report" / "index.html").stat().st_size < 10_000_000
    rows, count = page.locator(".finding"), shown(page, ".count")
    expect(rows).to_have_count(60)
    page.get_by_role("button", name="Show more").click()
    expect(rows).to_have_count(120)
    choose(page, Order="occurrences")
    expect(rows.first).to_contain_text("number <4999>")
    choose(page, Verdict="crash")
    expect(count).to_have_text("2,500 of 5,000 defects")
    page.get_by_role("searchbox").fill("NUMBER <499")
    page.reload()  # the address holds the filters
    expect(count).to_have_text("6 of 5,000 defects")
    visit(page, f"#findings?verdict=wrong&id={id_of(400)}")  # beyond the first page
    expect(row_of(page, 400).locator("summary")).to_be_in_viewport()
    expect(checks_of(page, "name24999")).to_contain_text("It is a class.")
