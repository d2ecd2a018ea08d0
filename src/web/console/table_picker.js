import { call } from "./api.js";
import { button, element, field, fill, hint, input, notice, remedyOf } from "./dom.js";
import { bytes, plural, shortName } from "./format.js";

const SHOWN_MAX = 200;

// The source's tables, each with its size and whatever stands in its way.
export class TablePicker {
  constructor(changed) {
    Object.assign(this, { changed, tables: [], picked: new Set() });
    this.all = input("all_tables", { type: "checkbox", oninput: () => this.show() });
    this.search = input("table_search", { type: "search", placeholder: "Search", ariaLabel: "Search the tables" });
    this.search.oninput = () => this.show();
    this.problems = element(".stack");
    this.list = element("ul.picker");
    this.node = element(
      ".stack",
      this.problems,
      element(".toolbar", this.search, button("Look again", () => this.load())),
      this.list,
      field("Every table, and those that are created later", this.all),
    );
  }

  async load() {
    if (!this.tables.length) this.list.replaceChildren(element("li", hint("Reading the tables…")));
    const { tables, problems } = await call("tables").catch((error) => ({ tables: this.tables, problems: [error] }));
    this.tables = tables;
    fill(this.problems, problems.map((problem) => notice("bad", "The source is not ready", problem)));
    this.show();
    this.changed();
  }

  show() {
    const found = this.tables.filter((one) => one.table.toLowerCase().includes(this.search.value.toLowerCase()));
    const rows = found.slice(0, SHOWN_MAX).map((one) => this.row(one));
    if (found.length > SHOWN_MAX) rows.push(element("li", hint(`Search to see the other ${plural(found.length - SHOWN_MAX, "table")}.`)));
    if (!found.length) rows.push(element("li", hint(this.tables.length ? "No table matches." : "There are no tables to show.")));
    this.list.replaceChildren(...rows);
  }

  row({ table, bytes: size, rows, problems }) {
    const box = input("table", { type: "checkbox", value: table, disabled: this.all.checked });
    box.checked = this.all.checked || this.picked.has(table);
    box.oninput = () => (box.checked ? this.picked.add(table) : this.picked.delete(table));
    const extent = [rows != null && plural(rows, "row"), bytes(size)].filter(Boolean).join(" · ");
    return element(
      "li",
      element("label.choice", box, element("span", shortName(table)), element("small.number", extent)),
      problems.map(({ cause, remedy }) => element("details", element("summary", cause), remedyOf(remedy))),
    );
  }

  get chosen() {
    return this.tables.filter((one) => this.all.checked || this.picked.has(one.table));
  }

  get targets() {
    return this.all.checked ? "*.*" : this.chosen.map((one) => one.table).join(", ");
  }
}
