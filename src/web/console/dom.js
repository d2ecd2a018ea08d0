// Strings only ever become text nodes, so no name or value can be taken for markup.
export function element(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const node = document.createElement(tag || "div");
  node.className = classes.join(" ");
  if (children[0]?.constructor === Object) Object.assign(node, children.shift());
  node.append(...children.flat().filter((child) => child || child === 0));
  return node;
}

// What has not changed stays, and with it the user's selection and focus.
export function fill(parent, ...children) {
  merge(parent, element(parent.tagName, ...children));
}

function merge(old, fresh) {
  const wanted = [...fresh.childNodes];
  while (old.childNodes.length > wanted.length) old.lastChild.remove();
  wanted.forEach((node, index) => {
    const present = old.childNodes[index];
    if (!present) old.append(node);
    else if (present.cloneNode().isEqualNode(node.cloneNode())) merge(present, node);
    else present.replaceWith(node);
  });
}

export function bar(share) {
  const done = element("span");
  done.style.width = `${(100 * share).toFixed(1)}%`;
  return element(".bar", done);
}

export function card(title, ...children) {
  return element("section.card", element("h2", title), ...children);
}

export function table(headings, rows) {
  const head = headings.map((text) => element("th", { scope: "col" }, text));
  return element("table", element("thead", element("tr", head)), element("tbody", rows));
}

// `tone` is good, warn, bad or quiet.
export function notice(tone, title, { cause, remedy }) {
  return element(
    `.notice.${tone}`,
    element("strong", title),
    cause && element(cause.includes("\n") ? "pre" : "p", cause),
    remedy && element("p.remedy", element("b", "Remedy: "), remedy),
  );
}
