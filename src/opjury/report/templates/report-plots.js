// The plots of a finding: the error along one operand, and the draws of a sampler.
const NOT_FINITE = -1;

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
