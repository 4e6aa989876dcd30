// Keeps the page and its address in step. `#TAB?NAME=VALUE` has a tab's filters and the `id` of its open row, and `#ID`
// is one finding. Each tab's link keeps that tab's last address.
const links = new Map([...document.querySelectorAll("nav a")].map((link) => [link.hash.slice(1), link]));
const sectionOf = (tab) => document.querySelector(`[data-tab=${tab}]`);
let current; // the tab that is shown, and its `settings`

function writeAddress(isNewStep) {
  const { tab, settings } = current;
  const address = `#${addressOf(tab, settings)}`;
  history[isNewStep ? "pushState" : "replaceState"](null, "", address);
  links.get(tab).hash = address;
}

// Notes in the address that a row was opened or closed. That is no step for the browser's Back button.
function noteOpen(element, isOpen) {
  const holder = element.parentElement.closest("[data-id]");
  const isNamed = [element, ...element.querySelectorAll("[data-id]")].some((each) => each.dataset.id === current.settings.id);
  if (!isOpen && !isNamed) return;
  current.settings.id = isOpen ? element.dataset.id : holder?.dataset.id;
  writeAddress(false);
}

function readForm(form) {
  const value = (field) => (field.type === "checkbox" ? (field.checked ? "yes" : "no") : field.value.trim());
  return Object.fromEntries([...form.elements].map((field) => [field.name, value(field)]));
}

// Draws the current tab's list, and returns the row that the address names.
function drawList(warnings = []) {
  const section = sectionOf(current.tab);
  const [count, remark, rows, more, notices] = [".count", ".remark", ".rows", ".more", ".notices"].map((part) => section.querySelector(part));
  const warn = (...content) => notices.append(html("p", {}, content));
  remark.replaceChildren();
  notices.replaceChildren();
  for (const each of warnings) warn(each);
  return tabs[current.tab].draw(current.settings, { count, remark, rows, more, warn });
}

// Sets the form from an address, and returns a warning for each value that this report has no choice for.
function fillForm(form, values) {
  const warnings = [];
  for (const field of form.elements) {
    const value = values[field.name] || "";
    if (field.type === "checkbox") field.checked = value === "yes";
    else field.value = value;
    if (field.selectedIndex === -1) {
      warnings.push(["The link asks for ", code(`${field.name}=${value}`), ", which this report does not have. That filter is left off."]);
      field.value = "";
    }
  }
  return warnings;
}

function route() {
  let [, tab, text] = location.hash.match(/^#?([^?]*)\??(.*)/);
  if (!links.has(tab)) {
    const id = findingWith(tab)?.id || tab;
    if (id && !["operations", "experiments"].includes(id)) text = new URLSearchParams({ q: id, id });
    [tab] = links.keys();
  }
  for (const section of document.querySelectorAll("[data-tab]")) section.hidden = section.dataset.tab !== tab;
  for (const [name, link] of links) link.ariaCurrent = name === tab ? "page" : null;
  current = { tab };
  if (!tabs[tab]) return;
  const query = new URLSearchParams(text);
  const form = sectionOf(tab).querySelector("form");
  const warnings = fillForm(form, { ...tabs[tab].defaults?.(query), ...Object.fromEntries(query) });
  current.settings = { ...readForm(form), id: query.get("id") };
  links.get(tab).hash = location.hash.startsWith(`#${tab}?`) || query.has("id") ? addressOf(tab, current.settings) : tab;
  const opened = drawList(warnings);
  // The filters stay in view if the open row is near them, and a link from far down the page leads back up to them.
  const nav = document.querySelector("nav");
  if (opened) (opened.getBoundingClientRect().top - nav.getBoundingClientRect().top < innerHeight / 2 ? nav : opened).scrollIntoView();
  else if (nav.getBoundingClientRect().top < 0) nav.scrollIntoView();
}

let isTyping = false; // the keystrokes of one search are one step for the Back button
for (const form of document.forms) {
  form.onsubmit = (event) => event.preventDefault();
  form.oninput = ({ target }) => {
    current.settings = readForm(form);
    writeAddress(!(isTyping && target.type === "search"));
    isTyping = target.type === "search";
    drawList();
  };
}
// A click is watched, and not `toggle`, which also fires for the rows that a link opens.
sectionOf("findings").addEventListener("click", ({ target }) => {
  const details = target.closest(".finding > summary")?.parentElement;
  if (details) noteOpen(details, !details.open);
});
addEventListener("keydown", (event) => {
  const box = sectionOf(current.tab).querySelector("[type=search]");
  if (event.key !== "/" || event.ctrlKey || event.metaKey || !box || event.target === box) return;
  event.preventDefault();
  box.focus();
  box.select();
});
addEventListener("hashchange", () => {
  isTyping = false;
  route();
});
route();
