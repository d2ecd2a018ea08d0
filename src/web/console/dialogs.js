import { call } from "./api.js";
import { button, element, field, fill, hint, input, notice, select, suggestions } from "./dom.js";
import { literal, millisOf, momentAndAge, now, shortName, titleOf } from "./format.js";
import { OptionRows, spell } from "./option_rows.js";
import { StatementBox } from "./statement.js";

// Shows a dialog until `submit` succeeds, or the user closes it. What `submit` throws is shown.
function ask(page, { title, verb, isDangerous, changed, submit }, ...content) {
  const refusal = element(".stack", { role: "status" });
  const go = element(isDangerous ? "button.primary.danger" : "button.primary", verb);
  const actions = element(".actions", button("Close", () => dialog.close()), go);
  const form = element("form.stack", { oninput: changed, onchange: changed }, element("h3", title), content, refusal, actions);
  const dialog = element("dialog", { ariaLabel: title }, form);
  // Escape closes only a dialog in which nothing has been typed.
  form.addEventListener("input", () => (dialog.oncancel = (event) => event.preventDefault()));
  form.onsubmit = async (event) => {
    event.preventDefault();
    go.disabled = true;
    fill(refusal);
    try {
      await submit();
      dialog.close();
    } catch (error) {
      fill(refusal, notice("bad", "The server has refused this", error));
      refusal.scrollIntoView({ block: "nearest" });
    }
    go.disabled = false;
  };
  document.querySelector("main").append(dialog);
  dialog.showModal();
  changed?.();
  return new Promise((resolve) => (dialog.onclose = () => resolve(dialog.remove())));
}

export function askToCancel(page) {
  const title = `Cancel ${titleOf(page.job)}?`;
  return ask(
    page,
    { title, verb: "Cancel the feed", isDangerous: true, submit: () => page.post("cancel") },
    element("p", "This ends the feed for good, and frees what it holds of the source. A new feed has to scan its tables again."),
  );
}

export function askToRescan(page, chosen) {
  const table = select("table", page.tables.map((one) => [one.table, shortName(one.table)]));
  if (page.tables.some((one) => one.table === chosen)) table.value = chosen;
  const where = input("where", { placeholder: "id BETWEEN 100 AND 200" });
  return ask(
    page,
    { title: "Rescan a table", verb: "Start the rescan", submit: () => page.post("rescan", { table: table.value, where: where.value }) },
    hint("The feed sends the table's rows again, as they are now. Its changes keep flowing meanwhile."),
    field("Table", table),
    field("Only the rows where", where, "Leave this empty for all rows."),
  );
}

// The value of a datetime-local input, which is in the browser's zone.
function localText(time) {
  return new Date(time - 60000 * new Date(time).getTimezoneOffset()).toISOString().slice(0, 19);
}

export function askToReplay(page) {
  const { replay_obstacles: obstacles, log_oldest: oldest, high_water_timestamp: reached } = page.job;
  const latest = reached ? millisOf(reached) : now();
  const earliest = oldest ? Date.parse(oldest) + 1000 : 0;
  const from = input("from", { type: "datetime-local", step: 1, required: true, value: localText(Math.max(earliest, latest - 600000)) });
  const [same, other] = ["same", "other"].map((value) => input("into", { type: "radio", value }));
  same.disabled = Boolean(obstacles.same_sink);
  (same.disabled ? other : same).checked = true;
  const sink = input("sink", { placeholder: "nodelocal://1/replay", required: true, ariaLabel: "The other sink" });
  const submit = async () => {
    const body = { from: new Date(from.value).toISOString(), sink: other.checked ? sink.value.trim() : undefined };
    const { job_id: id } = await page.post("replay", body);
    if (!page.signal.aborted) location.hash = `#/jobs/${id}`;
  };
  const sameHint = same.disabled
    ? `Not now: ${obstacles.same_sink.cause}.`
    : "A new job takes this one's place and name. Consumers get the changes again, also those before a resolved timestamp.";
  return ask(
    page,
    { title: "Replay from a time", verb: "Start the replay", submit, changed: () => (sink.hidden = sink.disabled = !other.checked) },
    field("Send the changes since", from, oldest && `The change log has this feed's tables since ${momentAndAge(oldest)}.`),
    field("Into this feed's sink", same, sameHint),
    field("Into another sink", other, "A second job sends the changes up to now, and ends. This one goes on."),
    sink,
  );
}

// `preset` has options to begin with, such as one that a remedy names.
export function askToEdit(page, preset = {}) {
  const { job, alterable } = page;
  const isOffered = ([name]) => alterable.some((option) => option.name === name);
  const box = new StatementBox(`ALTER CHANGEFEED ${job.job_id}`, 3);
  const rows = new OptionRows(alterable, changed);
  for (const [name, value] of Object.entries(job.options).filter(isOffered)) rows.set(name, value);
  const before = new Map(rows.settings);
  for (const [name, value] of Object.entries(preset)) rows.set(name, value);

  const add = input("add", { placeholder: "orders, sales.items" });
  const scan = input("scan", { type: "checkbox", checked: true });
  const drop = input("drop");
  const sink = input("sink", { placeholder: job.sink_uri });
  const resume = input("resume", { type: "checkbox", checked: job.concerns.length > 0 });
  const watched = page.tables.map((one) => one.table);
  const addable = element("div");
  const offer = ({ tables }) => addable.append(suggestions(add, tables.map((one) => one.table).filter((name) => !watched.includes(name))));
  // The dialog works without suggestions, as when the source is down.
  call("tables").then(offer, () => {});

  function changed() {
    const after = new Map(rows.settings);
    const set = [...after].filter(([name, value]) => before.get(name) !== value).map((setting) => rows.conceal(setting));
    if (sink.value.trim()) set.push(["sink", sink.value.trim()]);
    const unset = [...before.keys()].filter((name) => !after.has(name));
    const clauses = [
      drop.value.trim() && `DROP ${drop.value.trim()}`,
      add.value.trim() && `ADD ${add.value.trim()} WITH initial_scan=${literal(scan.checked ? "yes" : "no")}`,
      set.length > 0 && `SET ${set.map(spell).join(", ")}`,
      unset.length > 0 && `UNSET ${unset.join(", ")}`,
    ];
    box.propose(clauses.filter(Boolean).join("\n"), rows.secrets);
  }

  async function submit() {
    if (!box.text.trim()) throw { cause: "nothing has been changed", remedy: "change a field, or close this" };
    if (/[=:/?&]redacted[&@'?]/.test(box.text))
      throw { cause: "a URI has the word redacted in place of a secret", remedy: "write the secret there" };
    const altered = await page.post("alter", { clauses: box.text });
    if (resume.checked && altered.status !== "running") await page.post("resume");
  }

  return ask(
    page,
    { title: `Edit ${titleOf(job)}`, verb: "Apply", changed, submit },
    element(".fields", field("Add tables", add), field("Drop tables", drop)),
    field("Also send the rows that added tables have now", scan),
    field("Move to another sink of the same kind", sink),
    element("b", "Options"),
    rows.node,
    box.node,
    job.status === "running" ? hint("The feed pauses for a moment, and goes on from its checkpoint.") : field("Then resume the feed", resume),
    addable,
    suggestions(drop, [...new Set([...job.targets.filter((name) => !name.includes("*")), ...watched])]),
  );
}
