// The Findings tab. An entry of its list is a finding, with the `members` that share its cause.
const byId = new Map(data.findings.flatMap((each) => [each.id, ...(each.merged_ids || [])].map((id) => [id, each])));
const draftHolders = new Map(data.findings.filter((each) => each.holdsDraft).map((each) => [each.draft, each]));
const FEW_MEMBERS = 5;
for (const each of data.findings) {
  each.isDefect = data.defects.includes(each.verdict);
  each.lead = byId.get(each.grouped_under) || each;
  if (each.lead !== each) (each.lead.members ??= []).push(each);
  const texts = [each.id, each.merged_ids, each.title, each.why, each.cause, each.apis, each.operations, each.dtypes, each.known?.reason];
  each.text = ` ${texts.flat().join(" ").toLowerCase()}`;
}

// Finds a finding by one of its ids, or like the commands, by a start of one that no other finding has.
function findingWith(typed) {
  const start = typed.toLowerCase();
  if (byId.has(start) || start.length < 4) return byId.get(start);
  const found = new Set([...byId].filter(([id]) => id.startsWith(start)).map(([, finding]) => finding));
  return found.size === 1 ? [...found][0] : undefined;
}

// A link to a finding, for the other tabs.
const findingLink = (finding) =>
  [verdictOf(finding.verdict), ": ", linkTo(finding.id, prose(finding.convention || finding.title))];

// An open finding

function copyable(heading, text, path) {
  const block = html("pre", {}, text);
  const button = html("button", { type: "button" }, "Copy");
  button.onclick = () => {
    // The clipboard API is missing where a CI server shows the page over plain HTTP.
    getSelection().selectAllChildren(block);
    button.textContent = document.execCommand("copy") ? "Copied" : "Selected";
  };
  return html("div", {}, html("h3", {}, heading, button, path && html("a", { href: `../${path}` }, path)), block);
}

function draftOf(finding) {
  const { script, draftParts: [before, firstLine, after] } = JSON.parse(draftHolders.get(finding.draft).later);
  return after === undefined ? before : before + script.split("\n").slice(firstLine).join("\n") + after;
}

function answers(finding) {
  const { answers: given = [], counterparts = {}, circumstance } = finding;
  const rows = given.map((each) => [each.library, each.api, each.answer, each.verdict]);
  if (finding.library && (circumstance || !given.length)) {
    rows.unshift([finding.library, finding.apis[0] + (circumstance ? ` (${circumstance})` : ""), finding.actual, finding.verdict]);
  }
  for (const [api, what] of Object.entries(counterparts)) rows.push([api.split(/[.:]/)[0], api, what, what === "crashes" ? "crash" : ""]);
  const unusual = new Set(rows.map((each) => each[3]).filter((each) => data.meanings[each] && each !== "right"));
  return [
    html("table", { class: "answers" },
      finding.library && row("td", html("b", {}, "expected"), "", html("b", {}, code(finding.expected)), ""),
      rows.map(([library, api, text, verdict]) => row("td", library, dotted(api), code(text), verdict && verdictOf(verdict)))),
    html("div", { class: "quiet small" }, lines([...unusual].map((each) => [verdictOf(each), ": ", data.meanings[each]]))),
  ];
}

function wholeOutputs({ expected_output: expected, actual_output: actual }) {
  const block = (heading, text) => text && html("div", {}, html("h3", {}, heading), html("pre", {}, text));
  return (expected || actual) && html("div", { class: "columns outputs" }, block("Expected output", expected), block("Actual output", actual));
}

function facts(finding) {
  const points = Object.entries(finding.score || {}).sort((a, b) => b[1] - a[1]);
  const fact = (name, content) => content && [html("dt", {}, name), html("dd", {}, content)];
  return html("dl", { class: "facts" },
    fact("APIs", finding.apis.join(", ")),
    fact("dtypes", finding.dtypes?.join(", ")),
    fact("Why it ranks here", points.length > 0 &&
      joined(points.map(([reason, score]) => [prose(reason), ` (${score < 0 ? "−" : "+"}${Math.abs(score)})`]), "; ")),
    fact("Link", linkTo(finding.id, finding.id)));
}

function findingBody(listed) {
  const finding = { ...listed, ...JSON.parse(listed.later) };
  const { known, script, docs = [] } = finding;
  const isShared = listed.lead !== listed || listed.members;
  return [
    known && html("p", { class: "known" }, html("b", {}, "Known: "), prose(known.reason), " ",
      /^https?:\/\//i.test(known.upstream) && html("a", { href: known.upstream, rel: "noreferrer" }, known.upstream)),
    html("p", {}, prose(finding.why || ""), finding.same_as && [" It is the same as ", linkTo(finding.same_as, finding.same_as), "."]),
    docs.map(({ api, text }) => html("blockquote", {}, prose(text), " ", quiet("(from the documentation of ", code(api), ")"))),
    html("div", { class: "columns" },
      html("div", {}, html("h3", {}, "Answers"), answers(finding), facts(finding)),
      finding.curve && plot(finding.curve), finding.draws && histogram(finding.draws)),
    wholeOutputs(finding),
    html("div", { class: "columns" },
      copyable(script ? "Script" : "Calls", script || finding.call, finding.repro),
      draftHolders.has(finding.draft) && copyable(isShared ? "Issue draft for this cause" : "Issue draft", draftOf(finding), finding.draft)),
  ];
}

// The list

function findingRow(finding, note, before = () => []) {
  const summary = html("summary", {}, verdictOf(finding.verdict), quiet(finding.kind),
    html("span", {}, prose(finding.title),
      finding.members && tag(`+${number(finding.members.length)} with this cause`, "group"),
      finding.shortlisted && tag("shortlisted", "shortlisted"), finding.known && tag("known"), finding.flaky && tag("flaky"),
      finding.scope === "developer" && tag("developer API"),
      [finding.convention && prose(finding.convention), note].map((each) => each && html("span", { class: "note quiet" }, each))));
  return lazily(html("details", { class: "finding", "data-id": finding.id }, summary), () => [before(), findingBody(finding)]);
}

// `matching` are the findings of the entry that pass the filters.
function entryRow([lead, matching], linked) {
  if (!lead.members) return findingRow(lead);
  const chosen = new Set(matching);
  const members = sortedBy(lead.members, (each) => (chosen.has(each) ? 0 : 1));
  const passing = matching.length - chosen.has(lead);
  const note = !chosen.has(lead) &&
    ["Listed for: ", prose(matching[0].title), matching.length > 1 && `, and ${number(matching.length - 1)} more`];
  const group = () => {
    const heading = `${counted(members.length, "more finding")} with this cause`;
    const list = html("details", { class: "members" },
      html("summary", {}, heading, passing > 0 && passing < members.length && quiet(` (the first ${number(passing)} of them ${passing === 1 ? "passes" : "pass"} the filters)`)),
      members.map((each) => findingRow(each)));
    list.open = Boolean(note) || members.length <= FEW_MEMBERS || members.includes(linked);
    return [html("div", { class: "cause" }, lead.cause && html("p", {}, html("b", {}, "Common cause: "), prose(lead.cause)), list),
      html("h3", { class: "lead" }, prose(lead.title))];
  };
  return findingRow(lead, note, group);
}

const byText = (key) => (a, b) => (a[key] || "~").localeCompare(b[key] || "~");
const ORDERS = { library: byText("library"), operation: byText("operation"), occurrences: (a, b) => b.occurrences - a.occurrences };

function passes(finding, { q, library, verdict, kind, status, scope, flaky }) {
  const isAskedFor = finding === byId.get(q.toLowerCase()); // by its id, even if it is no defect
  return (!library || finding.library === library || finding.answered?.includes(library)) &&
    (verdict ? ["all", finding.verdict].includes(verdict) : finding.isDefect || isAskedFor) &&
    (!kind || finding.kind === kind) &&
    (!status || Boolean(finding.known) === (status === "known")) &&
    (!scope || (finding.scope || "public") === scope) &&
    (!flaky || Boolean(finding.flaky) === (flaky === "yes"));
}

function entriesOf(findings, sort) {
  const entries = new Map();
  for (const each of findings) entries.has(each.lead) ? entries.get(each.lead).push(each) : entries.set(each.lead, [each]);
  // An entry stands where its lead does, or if only members pass the filters, where the first of those does.
  const position = new Map(findings.map((each, index) => [each, index]));
  const head = ([lead, matching]) => (position.has(lead) ? lead : matching[0]);
  const ranked = sortedBy([...entries], (entry) => position.get(head(entry)));
  return sort ? ranked.sort((a, b) => ORDERS[sort](head(a), head(b))) : ranked;
}

function countOf(shown, entries, { verdict }) {
  const areDefects = verdict !== "all" && data.defects.includes(verdict || "wrong") && shown.every((each) => each.isDefect);
  const total = areDefects ? data.findings.filter((each) => each.isDefect).length : data.findings.length;
  const grouped = entries.length < shown.length ? `, in ${counted(entries.length, "entry", "entries")}` : "";
  return `${number(shown.length)} of ${counted(total, areDefects ? "defect" : "finding")}${grouped}`;
}

// Narrows the findings that pass the filters to the shortlist, if that is asked for. Returns them and a remark.
function shortlistOf(passing, settings) {
  if (settings.shortlisted !== "yes") return [passing];
  if (settings.q) return [passing, "A search also looks beyond the shortlist."];
  const short = passing.filter((each) => each.shortlisted || each.lead.shortlisted);
  if (!short.length) {
    const isEmpty = !data.findings.some((each) => each.shortlisted);
    return [passing, passing.length > 0 && (isEmpty ? "Nothing is shortlisted, so all are listed." : "None of these is shortlisted, so all are listed.")];
  }
  const rest = passing.length - short.length;
  return [short, ["This is the shortlist: those most likely to be fixed. ",
    rest > 0 && linkTo(addressOf("findings", { ...settings, id: "", shortlisted: "no" }), `Show the other ${number(rest)} too.`)]];
}

tabs.findings = {
  // An address with filters lists all that pass them, unless it asks for the shortlist.
  defaults: (query) => ({ shortlisted: [...query].length ? "no" : "yes" }),
  draw(settings, { count, remark, rows, more, warn }) {
    const linked = settings.id && findingWith(settings.id);
    if (settings.id && !linked) warn("This report has no finding with the id ", code(settings.id), ". It may be from another run. ", linkTo("findings", "Show this run's findings."));
    const passing = search(data.findings, settings.q).filter((each) => passes(each, settings));
    let [shown, said] = shortlistOf(passing, settings);
    if (linked && !shown.some((each) => each.lead === linked.lead)) {
      warn("The finding ", code(linked.id), " does not pass the filters, and is listed first since the link names it.");
      shown = [linked, ...shown];
    }
    const entries = entriesOf(shown, settings.sort);
    rows.classList.toggle("short", settings.shortlisted === "yes" && !settings.q && entries.every(([lead]) => lead.shortlisted));
    count.textContent = countOf(shown, entries, settings);
    fill(remark, {}, [said, !shown.length && /^[\w.]+$/.test(settings.q) && !settings.id &&
      [" ", linkTo(addressOf("coverage", { q: settings.q }), ["Was ", code(settings.q), " tested?"])]]);
    paged(rows, more, entries, (entry) => entryRow(entry, linked), entries.findIndex(([lead]) => lead === linked?.lead) + 1);
    if (!linked) return null;
    const rowOf = (finding) => rows.querySelector(`[data-id="${CSS.escape(finding.id)}"]`);
    rowOf(linked.lead).show();
    rowOf(linked).show();
    return rowOf(linked);
  },
};
