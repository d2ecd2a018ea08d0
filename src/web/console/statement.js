import { button, element } from "./dom.js";

// Stands for a secret in the statement on the screen.
export const secretMark = (name) => `‹${name}›`;

const MISSING = secretMark("redacted");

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

  // Takes a job's statement, which has the word redacted in place of each secret.
  adopt(text) {
    this.area.value = text.replace(/(?<=[=:/?&])redacted(?=[&@'?])|(?<=\w=')redacted(?=')/g, MISSING);
    this.setEdited(true);
  }

  // Throws if the text still lacks one of a job's secrets.
  get text() {
    if (this.area.value.includes(MISSING))
      throw { cause: `the statement has ${MISSING} in place of a secret of the other feed`, remedy: "write the secret there" };
    return this.area.value.replace(/‹(\w+)›/g, (mark, name) => this.secrets[name] ?? mark);
  }
}
