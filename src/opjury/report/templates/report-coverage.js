// The Coverage tab: whether an API was tested, and what went untested. `page_data.py` packs the index of APIs.
const { checks: CHECKS, reaches } = data.apis;
let unpackedApis;

// A full run has tens of thousands of APIs, so they are unpacked only once this tab is shown.
function allApis() {
  const { modules, results, profiles, rows } = data.apis;
  const unpack = (library, [packed, profile, extras]) => {
    const names = packed.split(" ").map((name) => name.replace(/^\d+/, (index) => modules[index]));
    const [scope, ...indices] = profiles[profile];
    return { library, names, scope, results: indices.map((index) => results[index]), text: ` ${names.join(" ").toLowerCase()}`, ...extras };
  };
  return (unpackedApis ??= Object.entries(rows).flatMap(([library, own]) => own.map((each) => unpack(library, each))));
}

// Each result is whether the check ran, and a sentence. Neighbours that did not run for one reason share a row.
function checksTable(results) {
  const rows = [];
  results.forEach(([tested, text], index) => {
    const last = rows.at(-1);
    if (!tested && last?.text === text) last.checks.push(CHECKS[index].toLowerCase());
    else rows.push({ checks: [CHECKS[index]], tested, text });
  });
  return html("table", { class: "checks" }, rows.map(({ checks, tested, text }) => html("tr", { class: tested ? "" : "quiet" },
    html("th", {}, checks.join(", ")), html("td", { class: tested ? "right" : "" }, tested ? "yes" : "no"), html("td", {}, prose(text)))));
}

const apiSummary = (name, ...rest) => html("summary", {}, html("span", {}, name), html("span", {}, rest));

function apiRow(api, fit) {
  const [name, ...aliases] = sortedBy(api.names, (each) => fit([each]));
  const findings = findingsAt(api.findings);
  const defects = findings.filter((each) => each.isDefect).length;
  const had = CHECKS.filter((_, index) => api.results[index][0]).map((each) => each.toLowerCase());
  const summary = apiSummary(
    [html("b", {}, dotted(name)), !name.startsWith(`${api.library}.`) && tag(api.library), api.scope === "developer" && tag("developer API")],
    had.length ? [html("span", { class: "right" }, "Tested: "), had.join(", ")] : quiet(findings.length ? "No check lists it by this name" : "Not tested"),
    defects > 0 && tag(counted(defects, "defect"), "wrong"));
  const operations = (api.operations || []).map((each) => linkTo(addressOf("operations", { q: each, id: each }), each));
  return lazily(html("details", { class: "api" }, summary), () => [
    checksTable(api.results),
    html("div", { class: "api-findings" }, findings.length ? lines(findings.map(findingLink)) : had.length > 0 && "It has no findings."),
    api.unconfirmed && html("p", {}, `Failures that were seen and could not be confirmed: ${api.unconfirmed}.`),
    aliases.length > 0 && html("p", { class: "quiet" }, `Also named ${aliases.join(", ")}.`),
    operations.length > 0 && html("p", { class: "quiet" }, "In other libraries: ", joined(operations, ", ")),
  ]);
}

// This is `Reach.why_not` of `api_index.py`, for a name that the index lacks.
function whyNot({ inside, outside, modules, packages }, name) {
  const parent = (each) => each.slice(0, Math.max(each.lastIndexOf("."), 0));
  const isListed = modules.includes(parent(name)) || modules.includes(`${parent(parent(name))}.*`);
  return isListed || packages.some((each) => name.startsWith(`${each}.`)) ? inside : outside;
}

// Answers for a dotted name that no API of the index has.
function absentRows(query, libraries) {
  const names = spellings(query);
  const owns = (library, name) => {
    const root = `${name.split(".")[0]}.`;
    return root === `${library}.` || reaches[library].some(({ modules }) => modules.some((each) => `${each}.`.startsWith(root))) ||
      allApis().some((api) => api.library === library && api.names[0].startsWith(root));
  };
  const absent = (name, body, library) => html("details", { class: "api absent", open: "" },
    apiSummary([html("b", {}, dotted(name)), library && !name.startsWith(`${library}.`) && tag(library)], quiet("Not tested under this name")),
    html("div", {}, body));
  const rows = names.flatMap((name) => libraries.filter((library) => owns(library, name)).map((library) =>
    absent(name, checksTable(reaches[library].map((reach) => [false, whyNot(reach, name)])), library)));
  return rows.length ? rows : [absent(names[0], html("p", {}, "No searched module starts with ", code(names[0].split(".")[0]),
    `. This answer is for ${libraries.join(", ")}.`))];
}

function drawGaps(libraries) {
  const gaps = CHECKS.map(() => new Map());
  for (const api of allApis().filter((each) => libraries.includes(each.library))) {
    api.results.forEach(([, text, gap], index) => {
      if (gap && !gaps[index].has(gap)) gaps[index].set(gap, []);
      if (gap) gaps[index].get(gap).push([api.names[0], text]);
    });
  }
  const list = (apis, gap) => {
    const [rows, more] = [html("table", { class: "reasons" }), html("button", { type: "button", class: "more" }, "Show more")];
    paged(rows, more, apis, ([name, text]) =>
      row("td", linkTo(addressOf("coverage", { q: name }), dotted(name)), text.toLowerCase() !== `${gap.toLowerCase()}.` && prose(text)));
    return [rows, more];
  };
  const untested = document.getElementById("untested");
  untested.replaceChildren();
  fill(untested, {}, gaps.map((kinds, index) => kinds.size > 0 && [
    html("h3", {}, CHECKS[index]),
    sortedBy([...kinds], ([, apis]) => -apis.length).map(([gap, apis]) =>
      lazily(html("details", {}, html("summary", {}, html("b", {}, number(apis.length)), " ", prose(gap))), () => list(apis, gap))),
  ]));
}

let librariesOfGaps;
tabs.coverage = {
  draw({ q, library }, { count, remark, rows, more }) {
    const libraries = library ? [library] : data.libraries;
    if (librariesOfGaps !== library) drawGaps(libraries);
    librariesOfGaps = library;
    const apis = allApis().filter((each) => libraries.includes(each.library));
    const query = q.replace(/\s*\(.*/, "");
    const fit = fitOf(query);
    const isTested = (api) => api.results.some(([tested]) => tested);
    const order = (api) => 4 * fit(api.names) + 2 * (api.scope === "developer") + !isTested(api);
    const chosen = query ? sortedBy(search(apis, query), order) : [];
    const best = chosen.length ? fit(chosen[0].names) : ELSEWHERE;
    const isModule = chosen.some((api) => spellings(query).some((each) => api.text.includes(`${each.toLowerCase()}.`)));
    // `torch.nn.Softmax` is not `torch.nn.softmax`, so a name in another case is listed below the answer for this one.
    const isAbsent = /^\w+(\.\w+)+$/.test(query) && ![EXACT, ENDS_WITH].includes(best) && !isModule;
    count.textContent = query ? `${number(chosen.length)} of ${counted(apis.length, "API")}`
      : `This run came across ${counted(apis.length, "API")}, and ${number(apis.filter(isTested).length)} of them had a check.`;
    if (query && !chosen.length && !isAbsent) remark.append("Type a full name, such as ", code("torch.optim.Adam"), ", to see whether its module was searched.");
    paged(rows, more, chosen, (api) => apiRow(api, fit));
    if (!isAbsent && (best === EXACT || chosen.length === 1)) rows.firstChild.show();
    if (isAbsent) rows.prepend(...absentRows(query, libraries));
    return null;
  },
};
