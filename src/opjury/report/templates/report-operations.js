// The Operations tab: a porting guide.
const findingsAt = (numbers = []) => numbers.map((each) => data.findings[each]);
const bare = (name) => name.split(":").pop(); // a second version's API has its library before a colon
for (const each of data.operations) {
  each.names = each.apis.flatMap((api) => [bare(api.name), ...(api.aliases || [])]);
  each.text = ` ${[each.name, each.family, each.names, each.apis.map((api) => api.name)].flat().join(" ").toLowerCase()}`;
}

// On a narrow screen a row's cells are stacked, each behind its `data-label`.
const labelled = (labels, cells) => cells.map((cell, index) => html("td", { "data-label": labels[index] }, cell));

function porting(operation) {
  const headings = ["Call", "Arguments", "Defaults that differ", "dtypes", "Findings and known differences"];
  const others = findingsAt(operation.others);
  return [
    html("table", {}, row("th", ...headings),
      operation.apis.map((api) => html("tr", {}, labelled(["", ...headings.slice(1, -1), "Differences"], [
        lines([html("b", {}, linkTo(addressOf("coverage", { q: bare(api.name) }), dotted(api.name))), api.example && code(api.example),
          api.aliases && quiet(`also ${api.aliases.join(", ")}`)]),
        lines(Object.entries(api.parameters || {}).map(([logical, own]) => `${logical} → ${own}`)),
        lines((api.differing_defaults || []).map(prose)),
        (api.dtypes || []).join(" "),
        lines([api.reason && ["It failed on simple inputs. ", prose(api.reason)], ...(api.differences || []).map(prose),
          ...findingsAt(api.findings).map(findingLink)]),
      ])))),
    others.length > 0 && html("div", { class: "others" }, html("h3", {}, "Findings in other APIs for this operation"), lines(others.map(findingLink))),
  ];
}

function operationCell(operation, library) {
  const own = operation.apis.filter((api) => api.library === library);
  const findings = [...own.flatMap((api) => findingsAt(api.findings)), ...findingsAt(operation.others)];
  const defects = new Set(findings.filter((each) => each.isDefect && each.library === library)).size;
  const usual = own.find((api) => !/\.[A-Z]|_$/.test(api.name)) || own[0];
  return [usual ? dotted(bare(usual.name).replace(/^\w+\./, "")) : quiet("none"), own.length > 1 && quiet(` +${own.length - 1}`),
    defects > 0 && [" ", tag(counted(defects, "defect"), "wrong")]];
}

function operationRow(operation) {
  const button = html("button", { type: "button", "aria-expanded": false }, operation.name);
  const cells = labelled(data.libraries, data.libraries.map((library) => operationCell(operation, library)));
  const line = html("tr", { "data-id": operation.name }, html("td", {}, button), cells);
  line.show = () => {
    button.ariaExpanded = true;
    line.after(html("tr", { class: "opened" }, html("td", { colspan: line.cells.length }, porting(operation))));
  };
  line.onclick = () => {
    const wasOpen = button.ariaExpanded === "true";
    button.ariaExpanded = false;
    if (wasOpen) line.nextSibling.remove();
    else line.show();
    noteOpen(line, !wasOpen);
  };
  return line;
}

tabs.operations = {
  draw({ q, library, id }, { count, remark, rows, more, warn }) {
    let chosen = search(data.operations, q).filter((each) => !library || each.apis.some((api) => api.library === library));
    const fit = fitOf(q);
    // An operation's own name comes before an API's that fits as well.
    if (q) chosen = sortedBy(chosen, (each) => Math.min(2 * fit([each.name]), 2 * fit(each.names) + 1));
    count.textContent = `${number(chosen.length)} of ${counted(data.operations.length, "operation")}`;
    if (q && !chosen.length) fill(remark, {}, [linkTo(addressOf("coverage", { q }), ["Was ", code(q), " tested in another way?"])]);
    const position = chosen.findIndex((each) => each.name === id);
    if (id && position < 0) warn("No operation named ", code(id), " is in this list.");
    paged(rows, more, chosen, operationRow, position + 1);
    const opened = rows.children[position];
    opened?.show();
    return opened;
  },
};
