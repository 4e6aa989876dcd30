"use strict";
// Text reaches the page only through `append`, which never reads it as markup.
const data = JSON.parse(document.getElementById("data").textContent);
const PAGE = 60;
const SVG = "http://www.w3.org/2000/svg";
const NOT_FINITE = -1;

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children.flat(Infinity).filter((child) => child || child === 0));
  return node;
}
const html = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) => fill(document.createElementNS(SVG, tag), attributes, children);
const code = (text) => html("code", {}, text);
const quiet = (...children) => html("span", { class: "quiet" }, children);
const lines = (items) => items.map((item) => html("div", {}, item));
const row = (tag, ...cells) => html("tr", {}, cells.map((cell) => html(tag, {}, cell)));
const linkTo = (id, text) => html("a", { href: `#${id}` }, text);

function lazily(details, content) {
  details.addEventListener("toggle", () => details.append(html("div", {}, content())), { once: true });
  return details;
}

// Findings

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

function answers(finding) {
  const answer = (library, api, text, verdict) =>
    row("td", library, api, code(text), html("span", { class: verdict }, verdict));
  const own = answer(finding.library, finding.apis[0], finding.actual, finding.verdict);
  const apart = finding.circumstance;
  if (apart) own.cells[1].append(` (${apart})`);
  return html("table", { class: "answers" },
    finding.library && row("td", html("b", {}, "expected"), "", html("b", {}, code(finding.expected)), ""),
    finding.library && (apart || !finding.answers.length) && own,
    finding.answers.map((each) => answer(each.library, each.api, each.answer, each.verdict)),
    Object.entries(finding.counterparts).map(([api, what]) =>
      answer(api.split(/[.:]/)[0], api, what, what === "crashes" ? "crash" : "")));
}

function plot(curve) {
  const [left, width, height, gap] = [108, 520, 40, 8];
  const libraries = Object.keys(curve.ulps);
  const top = Math.min(Math.max(1, Math.ceil(Math.log10(Math.max(1, ...Object.values(curve.ulps).flat())))), 16);
  const last = Math.max(curve.inputs.length - 1, 1);
  const x = (index) => left + 4 + ((width - 8) * index) / last;
  const rise = (ulps) => (ulps === NOT_FINITE ? 1 : (0.8 * Math.min(Math.log10(Math.max(ulps, 1)), top)) / top);
  const short = (value) => (value && Math.abs(Math.log10(Math.abs(value))) >= 3 ? value.toExponential(0) : `${+value.toPrecision(2)}`);
  const bottom = libraries.length * (height + gap);
  const panels = libraries.map((library, position) =>
    svg("g", { transform: `translate(0 ${position * (height + gap)})` },
      svg("rect", { x: left, width, height }),
      svg("text", { y: height / 2 + 4, "font-size": 12 }, library),
      svg("text", { x: left - 3, y: 13, "text-anchor": "end", opacity: 0.6 }, `1e${top}`),
      svg("text", { x: left - 3, y: height, "text-anchor": "end", opacity: 0.6 }, "≤1"),
      curve.ulps[library].map((ulps, index) => ulps !== null &&
        svg("circle", { cx: x(index), cy: height - 3 - (height - 6) * rise(ulps), r: ulps === NOT_FINITE ? 2.6 : 1.7, class: ulps === NOT_FINITE ? "wrong" : "" },
          svg("title", {}, `${curve.inputs[index]}: ${ulps === NOT_FINITE ? "only one is finite" : `${ulps} ULP`}`)))));
  const ticks = [0, 1, 2, 3, 4, 5, 6, 7, 8].map((eighth) => Math.round((eighth * (curve.inputs.length - 1)) / 8));
  const nearest = (best, value, index, all) => (Math.abs(value - curve.at) < Math.abs(all[best] - curve.at) ? index : best);
  const at = curve.at !== null && x(curve.inputs.reduce(nearest, 0));
  return html("div", {}, html("h3", {}, `Error in ULPs against ${curve.operand} (${curve.dtype})`),
    svg("svg", { viewBox: `0 0 ${left + width + 16} ${bottom + 8}`, role: "img", "aria-label": "Error in ULPs" }, panels,
      at && svg("line", { x1: at, x2: at, y1: 0, y2: bottom - gap }),
      ticks.map((index) => svg("text", { x: x(index), y: bottom + 4, "text-anchor": "middle" }, short(curve.inputs[index])))),
    html("p", { class: "quiet" }, "The inputs are in order, not to scale. Red marks a wrong NaN or infinity, or a missing one.",
      at && " The dashed line is this finding's input."));
}

function histogram({ of, edges, drawn, expected }) {
  const [left, width, height] = [40, 560, 150];
  const [top, step] = [Math.max(...drawn, ...expected), width / drawn.length];
  const y = (share) => 8 + height * (1 - share / top);
  const short = (value) => `${+value.toPrecision(4)}`;
  const range = (index) => [index > 0 && `above ${edges[index - 1]}`, index < edges.length && `up to ${edges[index]}`].filter(Boolean).join(", ");
  const bins = drawn.map((share, index) => svg("g", { transform: `translate(${left + index * step} 0)` },
    svg("title", {}, `${range(index)}: drawn ${short(share)}, expected ${short(expected[index])}`),
    svg("rect", { x: 1, width: step - 2, y: y(share), height: y(0) - y(share), class: "drawn" }),
    svg("line", { x1: 0, x2: step, y1: y(expected[index]), y2: y(expected[index]), class: "expected" }),
    index > 0 && svg("text", { transform: `translate(3 ${y(0) + 6}) rotate(-45)`, "text-anchor": "end" }, short(edges[index - 1]))));
  return html("div", {}, html("h3", {}, `Share of the draws, by ${of}`),
    svg("svg", { viewBox: `0 0 ${left + width} ${height + 60}`, role: "img", "aria-label": "Drawn against expected" }, bins,
      [0, top].map((share) => svg("text", { x: left - 4, y: y(share) + 3, "text-anchor": "end" }, `${+share.toPrecision(2)}`))),
    html("p", { class: "quiet" }, "Bars are what was drawn, and lines what is expected. The intervals are in order, not to scale."));
}

function findingBody(finding) {
  const { known } = finding;
  const { script, draft, curve, draws, call } = JSON.parse(finding.later);
  return [
    known && html("p", { class: "known" }, html("b", {}, "Known: "), known.reason, " ",
      /^https?:\/\//i.test(known.upstream) && html("a", { href: known.upstream, rel: "noreferrer" }, known.upstream)),
    html("p", {}, finding.why, finding.same_as && [" It is the same as ", linkTo(finding.same_as, finding.same_as), "."]),
    html("div", { class: "columns" },
      html("div", {}, html("h3", {}, "Answers"), answers(finding),
        html("p", { class: "quiet" }, `APIs: ${finding.apis.join(", ")}`),
        finding.dtypes.length > 0 && html("p", { class: "quiet" }, `dtypes: ${finding.dtypes.join(", ")}`),
        html("p", {}, "Link: ", linkTo(finding.id, finding.id))),
      curve && plot(curve), draws && histogram(draws)),
    html("div", { class: "columns" },
      copyable(script ? "Script" : "Calls", script || call, finding.repro),
      draft && copyable("Issue draft", draft.join(script), finding.draft)),
  ];
}

function findingRow(finding) {
  const tags = { known: finding.known, flaky: finding.flaky, "developer API": finding.scope === "developer" };
  const summary = html("summary", {}, html("span", { class: finding.verdict }, finding.verdict), quiet(finding.kind),
    html("span", {}, finding.title, Object.keys(tags).map((tag) => tags[tag] && html("span", { class: "tag" }, tag))));
  return lazily(html("details", { class: "finding", "data-id": finding.id }, summary), () => findingBody(finding));
}

const byText = (key) => (a, b) => (a[key] || "~").localeCompare(b[key] || "~");
const ORDERS = { library: byText("library"), operation: byText("operation"), occurrences: (a, b) => b.occurrences - a.occurrences };

function chooseFindings({ q, library, verdict, kind, status, sort }) {
  const chosen = search(data.findings, q).filter((each) =>
    (!library || each.library === library || (!each.library && each.answers.some((a) => a.library === library))) &&
    (verdict ? ["all", each.verdict].includes(verdict) : each.isDefect) &&
    (!kind || each.kind === kind) &&
    (!status || Boolean(each.known) === (status === "known")));
  return sort ? chosen.sort(ORDERS[sort]) : chosen;
}

// Operations

function findingsOf(operation, api) {
  const name = api.name.split(":").pop();
  return byOperation.get(operation.name).filter((each) =>
    (each.library || api.library) === api.library && each.apis.includes(name));
}

function porting(operation) {
  return html("table", {}, row("th", "Call", "Arguments", "Defaults that differ", "dtypes", "Known differences"),
    operation.apis.map((api) => row("td",
      [html("div", {}, html("b", {}, api.name)), code(api.example), api.aliases && html("div", { class: "quiet" }, `also ${api.aliases.join(", ")}`)],
      lines(Object.entries(api.parameters || {}).map(([logical, own]) => `${logical} → ${own}`)),
      lines(api.differing_defaults || []),
      (api.dtypes || []).join(" "),
      lines([api.reason && `It did not validate: ${api.reason}.`, ...(api.differences || []),
        ...findingsOf(operation, api).map((each) =>
          [html("span", { class: each.verdict }, `${each.verdict}: `), linkTo(each.id, each.verdict === "convention" ? each.symptom : each.title)])]))));
}

function operationRow(operation) {
  const cell = (library) => {
    const own = operation.apis.filter((api) => api.library === library);
    if (!own.length) return quiet("none");
    const name = (own.find((api) => !/\.[A-Z]|_$/.test(api.name)) || own[0]).name.replace(/^(\w+:)?\w+\./, "");
    const defects = new Set(own.flatMap((api) => findingsOf(operation, api).filter((each) => each.isDefect))).size;
    return [name, own.length > 1 && quiet(` +${own.length - 1}`),
      defects > 0 && html("span", { class: "tag wrong" }, `${defects} defect${defects > 1 ? "s" : ""}`)];
  };
  const button = html("button", { type: "button", "aria-expanded": false }, operation.name);
  const line = row("td", button, ...data.libraries.map(cell));
  line.onclick = () => {
    const wasOpen = button.ariaExpanded === "true";
    button.ariaExpanded = !wasOpen;
    if (wasOpen) line.nextSibling.remove();
    else line.after(html("tr", { class: "opened" }, html("td", { colspan: line.cells.length }, porting(operation))));
  };
  return line;
}

const chooseOperations = ({ q, library }) =>
  search(data.operations, q).filter((each) => !library || each.apis.some((api) => api.library === library));

// Lists and links

function search(items, query) {
  const words = query.toLowerCase().split(/\s+/);
  return items.filter((item) => words.every((word) => item.text.includes(word)));
}

function list(tab, choose, draw, total) {
  const section = document.querySelector(`[data-tab=${tab}]`);
  const [form, count, rows, more] = ["form", ".count", ".rows", ".more"].map((part) => section.querySelector(part));
  let chosen, shown;
  more.onclick = () => {
    rows.append(...chosen.slice(shown, (shown += PAGE)).map(draw));
    more.hidden = shown >= chosen.length;
  };
  function update() {
    [chosen, shown] = [choose(Object.fromEntries(new FormData(form))), 0];
    count.textContent = `${chosen.length.toLocaleString("en")} of ${total.toLocaleString("en")} ${tab}`;
    rows.replaceChildren();
    more.onclick();
  }
  form.onsubmit = (event) => event.preventDefault();
  form.oninput = () => {
    history.replaceState(null, "", `#${tab}?${new URLSearchParams([...new FormData(form)].filter(([, value]) => value))}`);
    update();
  };
  return (settings) => {
    for (const field of form.elements) field.value = settings.get(field.name) || "";
    update();
  };
}

function route() {
  let [tab, query] = location.hash.slice(1).split("?");
  const linked = data.findings.find((each) => each.id === tab || each.merged_ids.includes(tab));
  if (linked) query = `q=${linked.id}&verdict=all`;
  const tabs = [...document.querySelectorAll("nav a")].map((link) => link.hash.slice(1));
  if (!tabs.includes(tab)) tab = tabs[0];
  for (const section of document.querySelectorAll("[data-tab]")) section.hidden = section.dataset.tab !== tab;
  for (const link of document.querySelectorAll("nav a")) link.ariaCurrent = link.hash === `#${tab}` ? "page" : null;
  lists[tab]?.(new URLSearchParams(query));
  if (linked) {
    const details = document.querySelector(`[data-id="${linked.id}"]`);
    details.addEventListener("toggle", () => document.querySelector("nav").scrollIntoView(), { once: true });
    details.open = true;
  }
}

const byOperation = new Map(data.operations.map((each) => [each.name, []]));
for (const each of data.findings) {
  each.text = [each.id, each.merged_ids, each.title, each.why, each.apis, each.operations, each.dtypes, each.known?.reason].join(" ").toLowerCase();
  for (const name of each.operations) byOperation.get(name)?.push(each);
}
for (const each of data.operations) {
  each.text = [each.name, each.family, each.apis.map((api) => [api.name, api.aliases])].join(" ").toLowerCase();
}
const lists = {
  findings: list("findings", chooseFindings, findingRow, data.findings.length),
  operations: list("operations", chooseOperations, operationRow, data.operations.length),
};
fill(document.getElementById("left-out"), {}, Object.entries(data.leftOut).map(([what, kinds]) => [
  html("h3", {}, what),
  kinds.map(([kind, apis]) => lazily(
    html("details", {}, html("summary", {}, html("b", {}, apis.length.toLocaleString("en")), ` ${kind}`)),
    () => html("table", {}, apis.map(([api, reason]) => row("td", api, reason !== kind && reason))))),
]));
addEventListener("hashchange", route);
route();
