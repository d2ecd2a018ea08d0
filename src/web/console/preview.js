import { call } from "./api.js";
import { card, element, fill, hint, notice } from "./dom.js";

const PAUSE_MS = 400;

function message({ topic, key, value }) {
  return element(".message", element("small", element("b", topic), key && ` · key ${key}`), element("pre", value ?? "null"));
}

// Messages that the statement would send, made from rows of its tables. The sink is not reached.
export class Preview {
  constructor() {
    this.body = element(".stack");
    this.node = card("Preview", this.body);
    this.node.classList.add("preview");
    this.show(null);
  }

  // Asks once the typing has paused. With no statement, there is nothing to show.
  show(statement) {
    if (statement === this.statement) return;
    this.statement = statement;
    clearTimeout(this.timer);
    this.body.classList.toggle("outdated", Boolean(statement));
    if (statement) this.timer = setTimeout(() => this.ask(statement), PAUSE_MS);
    else fill(this.body, hint("Choose a table to see its real rows as messages."));
  }

  async ask(statement) {
    const answer = await call("preview", { statement }).catch((error) => ({ messages: [], problems: [error] }));
    if (statement !== this.statement) return;
    const { messages, problems, is_exact: isExact } = answer;
    this.body.classList.remove("outdated");
    fill(
      this.body,
      problems.map((problem) => notice("quiet", "No preview", problem)),
      messages.map(message),
      !messages.length && !problems.length && hint("There are no rows to show yet."),
      messages.length > 0 && !isExact && hint("These rows are shown as JSON. The sink gets them in its own format."),
    );
  }

  // Asks again, as after the tables have changed.
  refresh() {
    if (this.statement) this.ask(this.statement);
  }
}
