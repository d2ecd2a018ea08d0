import { call } from "./api.js";
import { button, element, field, fill, input, notice } from "./dom.js";
import { literal } from "./format.js";
import { Masks } from "./masks.js";
import { OptionRows, spell } from "./option_rows.js";
import { Preview } from "./preview.js";
import { SinkPicker } from "./sink_picker.js";
import { StatementBox } from "./statement.js";
import { TablePicker } from "./table_picker.js";

// These options have fields of their own.
const OWN_FIELDS = ["name", "format", "envelope", "exclude_columns", "hash_columns", "hash_key"];
const WAIT_POLL_MS = 1000;
const COPIED_RULES = {
  cause: "a copy's rules go by today's names, so a column or a table that was renamed is no longer held back",
  remedy: "read below what it would send",
};

// The form outlasts a visit to another page. It may hold secrets, so it is kept only in memory.
let draft = null;
let copied = null;

addEventListener("beforeunload", (event) => draft?.isTouched && event.preventDefault());

const step = (title, ...content) => element("section.card.stack.step", element("h3", title), content);

function outflowOf({ table, where, sent, hashed, held_back: heldBack }) {
  const parts = Object.entries({ sends: sent, hashes: hashed, "leaves out": heldBack }).filter(([, columns]) => columns.length);
  return `${table}${where ? ` WHERE ${where}` : ""}: ${parts.map(([verb, columns]) => `${verb} ${columns.join(", ")}`).join("; ")}`;
}

class Draft {
  constructor(sinks, options) {
    const changed = () => this.changed();
    this.tables = new TablePicker(() => (this.update(), this.preview.refresh()));
    this.sink = new SinkPicker(sinks);
    this.masks = new Masks(changed);
    this.options = new OptionRows(options.filter((option) => !OWN_FIELDS.includes(option.name)), changed);
    this.name = input("name", { placeholder: "orders_to_kafka" });
    this.box = new StatementBox("Statement", 6, changed);
    this.preview = new Preview();
    this.results = element(".stack.results", { role: "status" });
    this.progress = element(".stack.progress", { role: "status" });
    this.check = button("Check", () => this.submit(false));
    this.create = button("Create", () => this.submit(true), { kind: "primary" });
    const steps = element(
      ".stack",
      step("Tables", this.tables.node),
      step("Sink", this.sink.node),
      step("Masks", this.masks.node),
      step("Name and options", field("Name", this.name, "Statements, the API and metrics can then know the feed by it."), this.options.node),
    );
    const run = element("section.card.stack", this.box.node, element(".actions", this.check, this.create));
    const side = element(".stack.side", run, this.progress, this.results, this.preview.node);
    this.node = element("form.pair", { oninput: changed, onchange: changed, onsubmit: (event) => event.preventDefault() }, steps, side);
    this.update();
  }

  changed() {
    this.isTouched = true;
    this.update();
  }

  update() {
    const name = this.name.value.trim();
    const settings = new Map([
      ...(name ? [["name", name]] : []),
      ...this.sink.update(),
      ...this.masks.update(this.tables.chosen),
      ...this.options.settings.map((setting) => this.options.conceal(setting)),
    ]);
    const { uri, secrets } = this.sink.address;
    const lines = [`CREATE CHANGEFEED FOR ${this.tables.targets || "…"}`, `INTO ${literal(uri)}`];
    if (settings.size) lines.push(`WITH ${[...settings].map(spell).join(", ")}`);
    this.box.propose(lines.join("\n"), { ...this.options.secrets, ...secrets, ...this.masks.secrets });
    const { statement } = this;
    this.preview.show(statement);
    if (statement === this.checked) return;
    this.checked = null;
    this.create.textContent = "Create";
    fill(this.results);
  }

  // Null while there is nothing that could run.
  get statement() {
    try {
      return this.box.isEdited || this.tables.targets ? this.box.text : null;
    } catch {
      return null;
    }
  }

  // Throws if a field that the statement needs is empty, or if the statement lacks a mask.
  checkFields() {
    const unmasked = this.masks.findMissing(this.box.text);
    if (unmasked) {
      const remedy = "write the mask into it, rebuild it from the fields, or set that column to Send";
      throw { cause: `the statement that you have edited does not mask ${unmasked}`, remedy };
    }
    if (this.box.isEdited) return;
    if (!this.tables.targets) throw { cause: "no table is chosen", remedy: "choose at least one" };
    const [missing] = this.sink.address.missing;
    if (missing) throw { cause: `the sink's field "${missing}" is empty`, remedy: "fill it in" };
  }

  // A feed with warnings is only created by a second press, once they have been shown.
  async submit(creates) {
    this.check.disabled = this.create.disabled = true;
    try {
      this.checkFields();
      const statement = this.box.text;
      const isWarned = this.checked === statement && this.isWarned;
      if ((creates && isWarned) || ((await this.inspect(statement)) && creates)) await this.run(statement);
    } catch (error) {
      fill(this.progress);
      fill(this.results, notice("bad", "Problem", error));
    }
    this.check.disabled = this.create.disabled = false;
  }

  // Returns whether there is nothing to read first.
  async inspect(statement) {
    fill(this.results, notice("quiet", "Checking the source and the sink…"));
    const { problems, warnings, tables } = await call("check", { statement });
    if (statement !== this.statement) return false;
    if (this.isCopy && /exclude|hash_columns|\(|SELECT/i.test(statement)) warnings.push(COPIED_RULES);
    this.checked = statement;
    this.isWarned = !problems.length && warnings.length > 0;
    this.create.textContent = this.isWarned ? "Create anyway" : "Create";
    fill(
      this.results,
      problems.map((problem) => notice("bad", "Problem", problem)),
      warnings.map((warning) => notice("warn", "Warning", warning)),
      !problems.length && notice("good", "Nothing stands in this feed's way.", { cause: tables.map(outflowOf).join("\n") }),
    );
    return !problems.length && !warnings.length;
  }

  // The page moves on only if the user is still here, and has typed nothing since.
  async run(statement) {
    const earlier = new Set((await call("jobs")).jobs.map((job) => job.job_id));
    fill(this.results);
    fill(this.progress, notice("quiet", "Creating the feed…"));
    this.isTouched = false;
    const waiting = new AbortController();
    const timer = setInterval(() => this.showWait(earlier, waiting.signal), WAIT_POLL_MS);
    let id;
    try {
      id = (await call("jobs", { statement })).job_id;
    } finally {
      clearInterval(timer);
      waiting.abort();
      this.isTouched ||= !id;
    }
    const href = `#/jobs/${id}`;
    fill(this.progress, notice("good", `Job ${id} has been created`, {}, [element("a.button", { href }, "Open its page")]));
    if (this.isTouched) return;
    draft = null;
    if (this.node.isConnected) location.hash = href;
  }

  async showWait(earlier, signal) {
    const { jobs = [] } = await call("jobs", null, signal).catch(() => ({}));
    const job = jobs.find((one) => one.status === "pending" && one.concerns.length && !earlier.has(one.job_id));
    if (!job || signal.aborted) return;
    // A failure shows as the creation's own.
    const giveUp = button("Stop waiting", () => call(`jobs/${job.job_id}/cancel`, {}).catch(() => {}));
    fill(this.progress, notice("warn", job.concerns[0].summary, job.concerns[0], [giveUp]));
  }
}

export function copyIntoForm(statement) {
  if (draft?.box.isEdited && !confirm("Replace the statement that you have begun under New feed?")) return;
  // A job that was replayed has a cursor, with which its copy would start with no scan.
  copied = statement.replace(/,\n *cursor='[^']*'|cursor='[^']*',\n *|\n *WITH cursor='[^']*'$/, "");
  location.hash = "#/new";
}

export async function showForm(main) {
  document.title = "New feed · Tidemark";
  const place = element(".stack");
  main.append(element("h1", "New feed"), place);
  try {
    const [{ sinks }, { options }] = draft ? [{}, {}] : await Promise.all([call("sinks"), call("options")]);
    if (!place.isConnected) return;
    draft ??= new Draft(sinks, options);
  } catch (error) {
    place.append(notice("bad", "The form cannot be shown", error));
    return;
  }
  place.append(draft.node);
  if (copied) {
    draft.box.adopt(copied);
    draft.isCopy = true;
    draft.changed();
    copied = null;
  }
  draft.tables.load();
}
