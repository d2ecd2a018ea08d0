import { capital, withReadableTimes } from "./format.js";

// Strings only ever become text nodes, so no name or value can be taken for markup.
export function element(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const node = document.createElement(tag || "div");
  node.className = classes.join(" ");
  if (children[0]?.constructor === Object) Object.assign(node, children.shift());
  node.append(...children.flat(2).filter(Boolean));
  return node;
}

// What has not changed stays, and with it the user's selection and focus. Not for inputs.
export function fill(parent, ...children) {
  merge(parent, element(parent.tagName, ...children));
}

function merge(old, fresh) {
  const wanted = [...fresh.childNodes];
  while (old.childNodes.length > wanted.length) old.lastChild.remove();
  wanted.forEach((node, index) => {
    const present = old.childNodes[index];
    if (!present) return old.append(node);
    if (!present.cloneNode().isEqualNode(node.cloneNode())) return present.replaceWith(node);
    present.onclick = node.onclick;
    merge(present, node);
  });
}

// The second click of a double click is ignored, since another button may be under it by then.
export function button(label, act, { kind, ...properties } = {}) {
  const onclick = (event) => event.detail < 2 && act(event.currentTarget);
  return element(kind ? `button.${kind}` : "button", { type: "button", onclick, ...properties }, label);
}

export function input(name, properties) {
  return element("input", { name, autocomplete: "off", spellcheck: false, ...properties });
}

// Each choice is a value, or a value and its label.
export function select(name, choices, properties) {
  const option = ([value, label = value]) => element("option", { value }, label);
  return element("select", { name, ...properties }, choices.map((choice) => option([choice].flat())));
}

let listCount = 0;
// Returns the list that offers `values` to someone who types in `control`.
export function suggestions(control, values) {
  const id = `suggestions-${++listCount}`;
  control.setAttribute("list", id);
  return element("datalist", { id }, values.map((value) => element("option", { value })));
}

export function field(label, control, hint) {
  if (["checkbox", "radio"].includes(control.type))
    return element("label.choice", control, element("span", label, hint && element("small", hint)));
  return element("label", element("b", label), control, hint && element("small", hint));
}

export function bar(share) {
  const done = element("span");
  done.style.width = `${(100 * Math.min(1, Math.max(0, share))).toFixed(1)}%`;
  return element(".bar", done);
}

export const badge = ([word, tone]) => element(`span.badge.${tone}`, word);
export const card = (title, ...children) => element("section.card", element("h2", title), ...children);
export const hint = (...text) => element("p.hint", ...text);

// A heading that starts with ">" is of a column of numbers. On a phone, each row becomes a card.
export function table(headings, rows) {
  const head = (text) => element(text[0] === ">" ? "th.number" : "th", { scope: "col" }, text.replace(">", ""));
  const cell = (content, at) => {
    const node = element(headings[at][0] === ">" ? "td.number" : "td", element("div", content));
    node.dataset.label = headings[at].replace(">", "");
    return node;
  };
  const body = rows.map((row) => element("tr", row.map(cell)));
  return element("table", element("thead", element("tr", headings.map(head))), element("tbody", body));
}

export function facts(pairs) {
  const known = Object.entries(pairs).filter(([, value]) => value);
  return element("dl", known.map(([name, value]) => [element("dt", name), element("dd", value)]));
}

// The clipboard's API needs https or loopback. Elsewhere the text is only selected.
function copy(node) {
  getSelection().selectAllChildren(node);
  navigator.clipboard?.writeText(node.textContent).catch(() => {});
}

export function snippet(text) {
  return element(".snippet", element("pre", text), button("Copy", (pressed) => copy(pressed.previousSibling)));
}

// A remedy may have SQL for the source, which the server's role is not meant to run.
const SOURCE_SQL = /\b((?:(?:ALTER|CREATE) (?:TABLE|SYSTEM|ROLE|PUBLICATION|UNIQUE)|GRANT|SELECT pg_)(?:"[^"]*"|'[^']*'|[^;"'])*;)/;

export function remedyOf(text) {
  const sql = (statement) => button(statement, copy, { kind: "sql", title: "Copy" });
  return element("p.remedy", element("b", "Remedy: "), text.split(SOURCE_SQL).map((part, at) => (at % 2 ? sql(part) : part)));
}

// `tone` is good, warn, bad or quiet.
export function notice(tone, title, { cause, remedy } = {}, actions = []) {
  return element(
    `.notice.${tone}`,
    element("strong", capital(title)),
    cause && element(cause.includes("\n") ? "pre" : "p", withReadableTimes(cause)),
    remedy && remedyOf(remedy),
    actions.length > 0 && element(".actions", actions),
  );
}
