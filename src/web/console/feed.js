import { call, follow } from "./api.js";
import { Chart } from "./chart.js";
import { bar, card, element, fill, notice, table } from "./dom.js";
import { bytes, clock, count, duration, percent, stateOf, tablesOf } from "./format.js";

const STAGES = ["source", "encoder", "sink", "checkpoint"];
const ACTIONS = {
  Pause: ["running"],
  Resume: ["paused", "failed"],
  Cancel: ["pending", "running", "pause-requested", "paused", "failed"],
};

const capital = (word) => word[0].toUpperCase() + word.slice(1);

// A feed that keeps up waits for its source, and nothing holds it back.
function holderOf(job) {
  if (job.stalled_at || job.status !== "running") return job.stalled_at;
  const most = STAGES.reduce((one, other) => (job.stages[other] > job.stages[one] ? other : one));
  const isBehind = job.scan || job.lag_seconds > 15;
  return job.stages[most] > 0 && (most !== "source" || isBehind) ? most : null;
}

function pipeline(job) {
  const holder = holderOf(job);
  const tone = job.stalled_at ? "bad" : "warn";
  const stage = (name) =>
    element(
      name === holder ? `li.holder.${tone}` : "li",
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
  let verdict = job.status === "running" ? "It keeps up, and waits for changes." : "It is at rest.";
  if (holder) verdict = job.stalled_at ? `Stalled at its ${holder}.` : `The ${holder} sets the pace.`;
  const [source, ...others] = STAGES.map(stage);
  return card("Pipeline", element("b.reading", verdict), element("ol.pipeline", source, buffer, others));
}

function spans(job) {
  const furthest = Math.max(...job.spans.map((span) => span.ahead_seconds), 1);
  const whole = job.spans.some((span) => span.range) ? "All other keys" : "All keys";
  const row = ({ shard, worker, range, ahead_seconds: ahead }) => {
    let distance = ahead ? `${duration(ahead)} ahead` : "at the frontier";
    if (ahead == null) distance = "not yet scanned";
    else if (range && !job.high_water_timestamp) distance = "scanned";
    const name = [shard, range ? range.join(" to ") : !shard && whole].filter(Boolean).join(": ");
    return element(
      "li",
      element("span", name, worker && element("small", `on ${worker}`)),
      bar(ahead / furthest),
      element("span.number", distance),
    );
  };
  return card("Spans", element("ul.spans", job.spans.map(row)));
}

function details(job) {
  const facts = {
    "Resolved up to": job.high_water_timestamp,
    Slot: job.slot_name,
    Worker: job.worker,
    Created: job.created && new Date(job.created).toLocaleString("en-GB"),
    "Since this start": `${count(job.messages)} messages, ${count(job.retries)} retries, ${count(job.dead_letters)} dead letters`,
  };
  const pairs = Object.entries(facts).filter(([, value]) => value);
  const list = pairs.flatMap(([name, value]) => [element("dt", name), element("dd", value)]);
  return card("Details", element("dl", list), job.description && element("pre", job.description));
}

function sample(job) {
  const row = ({ time, topic, key, value }) =>
    element("tr", [clock(time), topic, key, value || "null"].map((text) => element("td", text)));
  const why = job.worker ? `, or they pass on ${job.worker}, whose console has them` : "";
  const body = job.sample.length
    ? element(".sample", table(["Time", "Topic", "Key", "Value"], job.sample.map(row)))
    : element("p.hint", `No messages have passed since this start${why}.`);
  return job.status === "running" && card("Live sample", body);
}

function notices(job) {
  const error = job.last_error;
  const title = error && `${error.is_current ? "Error" : "Last error, since passed"}, at ${clock(error.time)}`;
  const isTold = /^(running: resolved=[\d.]*|scanning[: \d%]*|)$/.test(job.running_status) ||
    (error?.is_current && job.running_status.endsWith(error.remedy || error.cause));
  const scan = job.scan && `${percent(job.scan.progress)}, ${count(job.scan.rows)} rows`;
  return [
    error && notice(error.is_current ? "bad" : "quiet", title, error),
    !isTold && notice(job.stalled_at ? "bad" : "warn", capital(job.running_status), {}),
    scan && card("Scan", element("b.reading", scan), bar(job.scan.progress)),
  ];
}

export function showFeed(main, id, signal) {
  document.title = `Job ${id} · Tidemark`;
  const [title, refusal, top, bottom] = [1, 2, 3, 4].map(() => element(".stack"));
  const charts = [
    new Chart("Messages a second", 2, count, signal),
    new Chart("Lag", 1, duration, signal),
    new Chart("Retained WAL", 3, bytes, signal),
  ];
  const buttons = Object.keys(ACTIONS).map((label) =>
    element(label === "Cancel" ? "button.danger" : "button", { hidden: true, onclick: () => act(label) }, label),
  );
  const head = element(".head", title, element(".actions", buttons));
  main.append(head, refusal, top, element(".charts", charts.map((chart) => chart.node)), bottom);

  async function act(label) {
    const question = `Cancel job ${id}? It cannot be resumed, and a new feed has to scan again.`;
    if (label === "Cancel" && !confirm(question)) return;
    buttons.forEach((button) => (button.disabled = true));
    fill(refusal);
    await call(`jobs/${id}/${label.toLowerCase()}`, {}).then(show, (error) =>
      fill(refusal, notice("bad", `${label} has failed`, error)),
    );
    buttons.forEach((button) => (button.disabled = false));
  }

  function show(job) {
    if (signal.aborted) return;
    const [state, tone] = stateOf(job);
    const heading = element("h1", element("span", tablesOf(job)), element(`span.badge.${tone}`, state));
    fill(title, element("div", heading, element("p.hint", `Job ${id}`, job.sink_uri && ` into ${job.sink_uri}`)));
    buttons.forEach((button) => (button.hidden = !ACTIONS[button.textContent].includes(job.status)));
    const isLive = job.lag_seconds != null;
    fill(top, notices(job), isLive && pipeline(job));
    charts.forEach((chart) => chart.show(job.history));
    fill(bottom, isLive && spans(job), sample(job), details(job));
  }

  follow(`jobs/${id}`, signal, show);
}
