"use strict";
// What all tabs share. Text reaches the page only through `append`, which never reads it as markup.
const data = JSON.parse(document.getElementById("data").textContent);
const PAGE = 60;
const SVG = "http://www.w3.org/2000/svg";

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  for (const child of children.flat(Infinity)) if (child) node.append(child);
  return node;
}
const html = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) => fill(document.createElementNS(SVG, tag), attributes, children);
const code = (text) => html("code", {}, text);
const quiet = (...children) => html("span", { class: "quiet" }, children);
const tag = (text, style = "") => html("span", { class: `tag ${style}` }, text);
const lines = (items) => items.filter(Boolean).map((item) => html("div", {}, item));
const row = (cellTag, ...cells) => html("tr", {}, cells.map((cell) => html(cellTag, {}, cell)));
const linkTo = (address, text) => html("a", { href: `#${address}` }, text);
const joined = (items, separator) => items.map((item, index) => [index > 0 && separator, item]);
const number = (count) => count.toLocaleString("en");
const counted = (count, noun, plural = `${noun}s`) => `${number(count)} ${count === 1 ? noun : plural}`;
const verdictOf = (verdict) => html("span", { class: verdict, title: data.meanings[verdict] || "" }, verdict);
// What stands in backticks is set as code.
const prose = (text) => text.split(/`([^`\n]+)`/).map((part, index) => (index % 2 ? code(part) : part));
// A long dotted name may break after any dot.
const dotted = (name) => name.split(/(?<=\.)/).map((part) => [part, html("wbr", {})]);

function addressOf(tab, settings) {
  const query = `${new URLSearchParams(Object.entries(settings).filter(([, value]) => value))}`;
  return query ? `${tab}?${query}` : tab;
}

// Fills a `details` element when it is first opened. Its `show` opens it at once.
function lazily(details, content) {
  let body;
  const build = () => (body ??= details.appendChild(html("div", {}, content())));
  details.addEventListener("toggle", build, { once: true });
  details.show = () => {
    build();
    details.open = true;
  };
  return details;
}

// Searching

// Lists the names that a typed one may mean, as `tf.add(x, y)` means `tensorflow.add`. The typed one comes last.
function spellings(typed) {
  const name = typed.replace(/^([\w.]+)\(.*/, "$1");
  const short = Object.keys(data.abbreviations).find((each) => name.toLowerCase().startsWith(`${each.toLowerCase()}.`));
  return [...(short ? data.abbreviations[short] : []).map((long) => long + name.slice(short.length)), name];
}

// Keeps the items whose `text` has every word of the query, in one of its spellings.
function search(items, query) {
  const words = query.split(/\s+/).filter(Boolean).map((word) => {
    const full = spellings(word).map((each) => each.toLowerCase());
    // An abbreviation as typed would also match the end of a longer word, as `F.` does in `self.`.
    const typed = full.length > 1 ? [` ${full.pop()}`] : [];
    return [...full, ...typed];
  });
  return items.filter((item) => words.every((word) => word.some((each) => item.text.includes(each))));
}

// How well the best of some dotted names fits a query. Less is better, and an exact name comes first.
const [EXACT, EXACT_BUT_CASE, ENDS_WITH, ENDS_WITH_BUT_CASE, STARTS_LAST_PART, ELSEWHERE] = [0, 1, 2, 3, 4, 5];
function fitOf(query) {
  const forms = spellings(query).map((each) => [each, each.toLowerCase()]);
  const fit = (name, [exact, lower]) => {
    const small = name.toLowerCase();
    if (small === lower) return name === exact ? EXACT : EXACT_BUT_CASE;
    if (small.endsWith(`.${lower}`)) return name.endsWith(exact) ? ENDS_WITH : ENDS_WITH_BUT_CASE;
    return small.startsWith(lower, small.lastIndexOf(".") + 1) ? STARTS_LAST_PART : ELSEWHERE;
  };
  return (names) => Math.min(ELSEWHERE, ...names.flatMap((name) => forms.map((form) => fit(name, form))));
}

const sortedBy = (items, key) => items.map((item) => [key(item), item]).sort((a, b) => a[0] - b[0]).map(([, item]) => item);

// Lists

// Shows items in `rows` a page at a time, and at least the first `atLeast` of them.
function paged(rows, more, items, draw, atLeast = 0) {
  let shown = 0;
  const add = (count) => {
    fill(rows, {}, items.slice(shown, (shown += count)).map(draw));
    more.hidden = shown >= items.length;
  };
  rows.replaceChildren();
  more.onclick = () => add(PAGE);
  add(Math.max(PAGE, atLeast));
}

// Each tab with a list has an entry. Its `draw` takes the settings of the address, and the elements of its section.
const tabs = {};
