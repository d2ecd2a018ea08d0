import { button, element } from "./dom.js";

// Stands for a secret in the statement on the screen.
export const secretMark = (name) => `‹${name}›`;

// The text that will run. It follows a form's fields until the user edits it, and is then theirs.
export class StatementBox {
  constructor(label, rows, changed = () => {}) {
    this.area = element("textarea", { name: "statement", spellcheck: false, rows, ariaLabel: label });
    const rebuild = () => {
      this.setEdited(false);
      this.propose(this.proposed, this.secrets);
      changed();
    };
    const note = "You have edited this, so the fields no longer change it. ";
    this.note = element("small", { hidden: true }, note, button("Rebuild it from the fields", rebuild, { kind: "link" }));
    this.area.oninput = () => this.setEdited(true);
    this.node = element(".statement", element("b", label), this.area, this.note);
    this.secrets = {};
  }

  setEdited(isEdited) {
    this.isEdited = isEdited;
    this.note.hidden = !isEdited;
  }

  // `secrets` has the text that each secret's mark stands for.
  propose(text, secrets = {}) {
    Object.assign(this, { proposed: text, secrets });
    if (!this.isEdited) this.area.value = text;
  }

  adopt(text) {
    this.area.value = text;
    this.setEdited(true);
  }

  // Throws if the text was copied from a job, and still lacks one of the job's secrets.
  get text() {
    if (/[=:/'"]redacted(?=[&@'"])/.test(this.area.value))
      throw { cause: "the statement has the word redacted in place of a secret", remedy: "write the secret there" };
    return this.area.value.replace(/‹(\w+)›/g, (mark, name) => this.secrets[name] ?? mark);
  }
}
