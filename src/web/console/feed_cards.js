import { badge, bar, button, card, element, facts, fill, hint, input, snippet, table } from "./dom.js";
import { NONE, bytes, capital, count, duration, millisOf, moment, momentAndAge, percent, plural, shortName } from "./format.js";

const STAGES = ["source", "encoder", "sink", "checkpoint"];
const TABLES_SHOWN_MAX = 50;
const TABLE_TONES = { stalled: "bad", waiting: "warn", scanning: "good", moving: "good", idle: "calm", stopped: "quiet" };

// A feed that keeps up waits for its source, and nothing holds it back.
function holderOf(job) {
  if (job.stalled_at) return job.stalled_at;
  const most = STAGES.reduce((one, other) => (job.stages[other] > job.stages[one] ? other : one));
  return job.stages[most] > 0 && (job.scan || job.lag_seconds > 15) ? most : null;
}

function verdictOf(job, holder) {
  if (job.stalled_at) return `Stalled at its ${holder}.`;
  if (job.concerns.length) return `${capital(job.concerns[0].summary)}.`;
  if (holder) return `The ${holder} sets the pace.`;
  return job.health === "moving" ? "It keeps up." : "It has nothing to send, and waits for changes.";
}

export function pipeline(job) {
  const holder = holderOf(job);
  const stage = (name) =>
    element(
      name === holder ? `li.holder.${job.stalled_at ? "bad" : "calm"}` : "li",
      element("b", capital(name)),
      element("small", `${percent(job.stages[name])} of the waiting`),
      bar(job.stages[name]),
    );
  const buffer = element(
    "li",
    element("b", "Buffer"),
    element("small", `${bytes(job.memory_bytes)} in memory`),
    element("small", `${bytes(job.disk_bytes)} on disk`),
  );
  const [source, ...others] = STAGES.map(stage);
  return card("Pipeline", element("b.reading", verdictOf(job, holder)), element("ol.pipeline", source, buffer, others));
}

// A feed's tables, with those in trouble first. `rescan` takes a table's name.
export class TableList {
  constructor(rescan) {
    this.rescan = rescan;
    this.search = input("table_search", { type: "search", placeholder: "Search", ariaLabel: "Search the tables" });
    this.search.oninput = () => this.show(this.tables, this.canRescan);
    this.body = element(".rows.tables");
    this.node = element("section.card", { hidden: true }, element(".head", element("h2", "Tables"), this.search), this.body);
  }

  show(tables, canRescan) {
    Object.assign(this, { tables, canRescan });
    this.node.hidden = !tables.length;
    this.search.hidden = tables.length <= 10 && !this.search.value;
    const urgency = (one) => Object.keys(TABLE_TONES).indexOf(one.state);
    const found = tables
      .filter((one) => one.table.toLowerCase().includes(this.search.value.toLowerCase()))
      .sort((one, other) => urgency(one) - urgency(other));
    const rows = found.slice(0, TABLES_SHOWN_MAX).map((one) => this.row(one));
    fill(
      this.body,
      table(["Table", "State", "Scan", ">Messages a second", ">Messages", ">"], rows),
      found.length > rows.length && hint(`Search to see the other ${plural(found.length - rows.length, "table")}.`),
    );
  }

  row({ table: name, state, trouble, scan_progress: scan, ...flow }) {
    return [
      element("b", shortName(name)),
      [state ? badge([state, TABLE_TONES[state]]) : NONE, trouble && element("small.reason", { title: trouble.cause }, trouble.cause)],
      scan != null && [percent(scan), bar(scan)],
      count(flow.messages_per_second),
      count(flow.messages),
      this.canRescan && button("Rescan", () => this.rescan(name), { kind: "link", ariaLabel: `Rescan ${name}` }),
    ];
  }
}

// One span says nothing that the lag does not.
export function spans(job) {
  const furthest = Math.max(...job.spans.map((span) => span.ahead_seconds), 1);
  const row = ({ shard, worker, range, ahead_seconds: ahead }) => {
    let distance = ahead ? `${duration(ahead)} ahead` : "at the frontier";
    if (ahead == null) distance = "not yet scanned";
    else if (range && !job.high_water_timestamp) distance = "scanned";
    const name = [shard, range ? range.join(" to ") : !shard && "All other keys"].filter(Boolean).join(": ");
    return element(
      "li",
      element("span", name, worker && element("small", `on ${worker}`)),
      bar(ahead / furthest),
      element("span.number", distance),
    );
  };
  return job.spans.length > 1 && card("Spans", element("ul.spans", job.spans.map(row)));
}

function elsewhere(job) {
  return job.worker ? ` If ${job.worker} sends them, its console has them.` : "";
}

export function deadLetters(job) {
  if (!job.dead_letters && !job.options.dead_letter) return null;
  const row = ({ time, topic, key, reason }) => [moment(time), topic, key, reason];
  const letters = job.last_dead_letters;
  return card(
    "Dead letters",
    element("b.reading", `${plural(job.dead_letters, "row")} since this start`),
    letters.length > 0 && element(".rows.sample.letters", table(["Time", "Topic", "Key", "Reason"], letters.map(row))),
    hint(`All of them go to ${job.options.dead_letter}.`, job.dead_letters > 0 && !letters.length && elsewhere(job)),
  );
}

export function sample(job) {
  const row = ({ time, topic, key, value }) => [moment(time), topic, key || "null", value || "null"];
  const body = job.sample.length
    ? element(".rows.sample", table(["Time", "Topic", "Key", "Value"], job.sample.map(row)))
    : hint(`No messages have passed since this start.${elsewhere(job)}`);
  return card("Live sample", body);
}

export function details(job, actions) {
  const resolved = job.high_water_timestamp;
  const error = job.last_error;
  const totals = `${plural(job.messages, "message")}, ${plural(job.retries, "restart")}`;
  return card(
    "Details",
    facts({
      Status: job.status,
      "Delivered up to": resolved && element("span", { title: resolved }, momentAndAge(millisOf(resolved))),
      Created: job.created && momentAndAge(job.created),
      Stopped: job.finished && momentAndAge(job.finished),
      Slot: job.slot_name && element("a", { href: "#/source" }, job.slot_name),
      Worker: job.worker,
      "Since this start": totals,
      "An earlier error": error && !error.is_current && `${momentAndAge(error.time)}: ${error.cause}`,
    }),
    job.statement && [snippet(job.statement), element(".actions", actions)],
  );
}
