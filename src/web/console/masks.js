import { button, element, field, hint, input, select } from "./dom.js";
import { shortName } from "./format.js";
import { secretMark } from "./statement.js";

const CHOICES = [["", "Send"], ["hash_columns", "Hash"], ["exclude_columns", "Leave out"]];

// For each column of the chosen tables, whether it is sent, hashed or left out.
export class Masks {
  constructor(changed) {
    this.masks = new Map(); // From table.column to its table and the option that lists it.
    this.table = select("masked_table", [], { ariaLabel: "Table", onchange: () => this.showColumns() });
    this.columns = element("ul.picker.columns");
    this.key = input("hash_key", { type: "password", autocomplete: "new-password" });
    const generate = () => {
      const digits = [...crypto.getRandomValues(new Uint8Array(24))].map((byte) => byte.toString(16).padStart(2, "0"));
      Object.assign(this.key, { type: "text", value: digits.join("") });
      changed();
    };
    const keyHint = ["Keep it: feeds with the same key give equal values equal hashes. ", button("Generate one", generate, { kind: "link" })];
    this.keyField = field("The secret key of the hashes", this.key, keyHint);
    this.empty = hint("Choose tables, and their columns appear here.");
    this.node = element(".stack", this.empty, this.table, this.columns, this.keyField);
  }

  showColumns() {
    const { table, columns = [] } = this.tables.find((one) => one.table === this.table.value) ?? {};
    const row = ({ name, type, is_key: isKey }) => {
      const path = `${table}.${name}`;
      const choice = select(`mask.${name}`, isKey ? CHOICES.slice(0, 2) : CHOICES, { ariaLabel: name });
      choice.value = this.masks.get(path)?.option ?? "";
      choice.onchange = () => this.masks.set(path, { table, option: choice.value });
      return element("li", element("span", name), element("small", isKey ? `${type}, key` : type), choice);
    };
    this.columns.replaceChildren(...columns.map(row));
  }

  // Shows the columns of `tables`, and returns the options that their masks mean.
  update(tables) {
    if (tables.length !== this.tables?.length || tables.some((table, at) => table !== this.tables[at])) {
      const chosen = this.table.value;
      this.tables = tables;
      this.table.replaceChildren(...select("", tables.map(({ table }) => [table, shortName(table)])).children);
      if (tables.some(({ table }) => table === chosen)) this.table.value = chosen;
      this.showColumns();
    }
    const names = new Set(tables.map(({ table }) => table));
    const listed = (wanted) => [...this.masks].filter(([, { table, option }]) => option === wanted && names.has(table)).map(([path]) => path);
    const options = ["exclude_columns", "hash_columns"].map((name) => [name, listed(name).join(", ")]).filter(([, list]) => list);
    this.listed = listed;
    const hashes = listed("hash_columns").length > 0;
    this.empty.hidden = tables.length > 0;
    this.table.hidden = tables.length < 2;
    this.columns.hidden = !tables.length;
    this.keyField.hidden = !hashes;
    return hashes && this.key.value ? [...options, ["hash_key", secretMark("hash_key")]] : options;
  }

  // Returns a column that is masked here, and not in the statement.
  findMissing(statement) {
    const lacking = (option) => {
      const list = statement.match(new RegExp(`${option}\\s*=\\s*'((?:[^']|'')*)'`))?.[1].replaceAll("''", "'") ?? "";
      return this.listed(option).filter((path) => !`${list},`.includes(`${path},`));
    };
    return ["exclude_columns", "hash_columns"].flatMap(lacking)[0];
  }

  get secrets() {
    return { hash_key: this.key.value.replaceAll("'", "''") };
  }
}
