import { element, field, fill, input, select } from "./dom.js";
import { secretMark } from "./statement.js";

const ENVELOPES = {
  wrapped: "The row under after",
  bare: "The row, with its notes beside it",
  row: "The row alone",
  key_only: "The key alone",
  enriched: "The row with its operation",
  debezium: "Debezium's events",
  debezium_flat: "Debezium's flat records",
  outbox: "Debezium's outbox",
};

// An example with bars lists a field's choices. The first is the default.
function controlOf({ name, kind, example }) {
  if (kind === "switch") return input(`sink.${name}`, { type: "checkbox" });
  if (example.includes("|")) return select(`sink.${name}`, example.split("|").map((word, at) => [at ? word : "", word]));
  return input(`sink.${name}`, kind === "secret" ? { type: "password", autocomplete: "new-password" } : { placeholder: example });
}

// Replaces a select's choices, and keeps the chosen one if it is still among them.
function offer(control, choices) {
  const chosen = control.value;
  fill(control, [...select("", choices).children]);
  control.value = chosen;
  if (control.selectedIndex < 0) control.selectedIndex = 0;
}

// The kinds of sink, with the chosen one's own fields and the formats that it takes.
export class SinkPicker {
  constructor(sinks) {
    this.kinds = sinks.map((sink, at) => {
      const controls = sink.fields.map(controlOf);
      const radio = input("sink", { type: "radio", value: sink.title, checked: at === 0 });
      const node = element(".fields", sink.fields.map((one, index) => field(one.label, controls[index])));
      return { ...sink, controls, radio, node };
    });
    this.format = select("format", []);
    this.envelope = select("envelope", []);
    this.need = input("need");
    this.resolved = input("resolved", { type: "checkbox", checked: true });
    this.messageFields = [
      field("Format", this.format),
      field("Shape", this.envelope),
      field("Schema registry", this.need),
      field("Send resolved timestamps", this.resolved, "They tell consumers that they have seen everything up to a time."),
    ];
    const choices = this.kinds.map(({ title, summary, radio }) => field(element("b", title), radio, summary));
    const [format, envelope, need, resolved] = this.messageFields;
    this.node = element(".stack", element(".kinds", choices), this.kinds.map((kind) => kind.node), element(".fields", format, envelope, need), resolved);
  }

  get kind() {
    return this.kinds.find((kind) => kind.radio.checked);
  }

  // Shows the fields that go with the choices so far, and returns the options that they mean. A
  // sink that takes rows and no messages has no formats.
  update() {
    const { formats } = this.kind;
    for (const kind of this.kinds) kind.node.hidden = kind !== this.kind;
    offer(this.format, formats.map((format) => format.name));
    const { name, envelopes = [], needs, takes_resolved: takesResolved } = formats[this.format.selectedIndex] ?? {};
    offer(this.envelope, envelopes.map((word) => [word, ENVELOPES[word] ?? word]));
    const asksRegistry = needs?.name === "confluent_schema_registry";
    this.need.placeholder = needs?.example ?? "";
    // Debezium's consumers do not expect resolved messages.
    const offersResolved = takesResolved && !/debezium|outbox/.test(this.envelope.value);
    [formats.length > 1, envelopes.length > 1, asksRegistry, offersResolved].forEach((isShown, at) => (this.messageFields[at].hidden = !isShown));
    const sendsResolved = offersResolved && this.resolved.checked;
    return [
      this.format.selectedIndex > 0 && ["format", name],
      this.envelope.selectedIndex > 0 && ["envelope", this.envelope.value],
      needs && [needs.name, asksRegistry ? this.need.value.trim() || needs.example : needs.example],
      sendsResolved && this.envelope.value !== "key_only" && ["updated", null],
      sendsResolved && this.envelope.value === "enriched" && ["enriched_properties", "source"],
      sendsResolved && ["resolved", null],
    ].filter(Boolean);
  }

  // Returns the URI, with an example in place of each part that is `missing`, and its secrets.
  get address() {
    let { uri } = this.kind;
    const [parameters, secrets, missing] = [[], {}, []];
    this.kind.fields.forEach(({ name, label, kind, example, implies }, at) => {
      const control = this.kind.controls[at];
      const value = kind === "switch" ? control.checked && "true" : kind === "secret" ? control.value : control.value.trim();
      if (uri.includes(`{${name}}`)) {
        if (!value) missing.push(label);
        // People paste whole URIs.
        const lead = uri.slice(0, uri.indexOf("{"));
        const part = value.startsWith(lead) ? value.slice(lead.length) : value.replace(/^postgres(ql)?:\/\//, "");
        uri = uri.replace(`{${name}}`, () => part || example);
      } else if (value) {
        if (kind === "secret") secrets[name] = encodeURIComponent(value).replaceAll("'", "%27");
        parameters.push(...(implies ? [implies] : []), `${name}=${kind === "secret" ? secretMark(name) : encodeURIComponent(value)}`);
      }
    });
    if (parameters.length) uri += (uri.includes("?") ? "&" : "?") + parameters.join("&");
    return { uri, secrets, missing };
  }
}
