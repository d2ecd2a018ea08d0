import { button, element, input, select } from "./dom.js";
import { literal } from "./format.js";
import { secretMark } from "./statement.js";

export const spell = ([name, value]) => (value == null ? name : `${name}=${literal(value)}`);

// A list of options with their values, to which the user can add any of `offered`.
export class OptionRows {
  constructor(offered, changed) {
    Object.assign(this, { offered, changed, rows: new Map() });
    this.list = element(".stack");
    const adder = select("option", [["", "Add an option…"], ...offered.map((option) => option.name)], { ariaLabel: "Add an option" });
    adder.onchange = () => {
      this.set(adder.value, "").focus();
      adder.value = "";
      changed();
    };
    this.node = element(".stack", this.list, adder);
  }

  // Returns the option's input.
  set(name, value) {
    if (!this.rows.has(name)) this.add(this.offered.find((option) => option.name === name));
    const { control } = this.rows.get(name);
    control.value = value ?? "";
    if (control.selectedIndex < 0) control.selectedIndex = 0;
    return control;
  }

  add({ name, syntax, meaning, needs_value: needsValue, is_secret: isSecret }) {
    const words = [...(needsValue ? [] : [""]), ...syntax.split("|")];
    const properties = { ariaLabel: name, hidden: !syntax };
    const control = syntax.includes("|")
      ? select(`option.${name}`, words, properties)
      : input(`option.${name}`, { placeholder: syntax, type: isSecret ? "password" : "text", ...properties });
    const remove = () => {
      row.remove();
      this.rows.delete(name);
      this.changed();
    };
    const row = element(
      ".option",
      element("div", element("code", name), element("small", meaning)),
      element("div", control),
      button("Remove", remove, { kind: "link", ariaLabel: `Remove ${name}` }),
    );
    this.rows.set(name, { control, needsValue, isSecret });
    this.list.append(row);
  }

  // Pairs of a name and a value, which is null for an option that stands alone.
  get settings() {
    return [...this.rows].map(([name, { control, needsValue }]) => [name, control.value || (needsValue ? "" : null)]);
  }

  // Returns a setting with a mark in place of its secret.
  conceal([name, value]) {
    return [name, this.rows.get(name)?.isSecret ? secretMark(name) : value];
  }

  get secrets() {
    return Object.fromEntries(this.settings.map(([name, value]) => [name, value?.replaceAll("'", "''")]));
  }
}
