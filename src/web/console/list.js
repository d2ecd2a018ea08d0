import { follow } from "./api.js";
import { bar, element, fill, table } from "./dom.js";
import { bytes, count, duration, stateOf, tablesOf } from "./format.js";

const URGENCY = ["bad", "warn", "good", "quiet"];

function sparkline(history) {
  const shape = (tag) => document.createElementNS("http://www.w3.org/2000/svg", tag);
  const rates = history.map((moment) => moment[2]);
  const top = Math.max(...rates, 1);
  const step = 100 / Math.max(rates.length - 1, 1);
  const [svg, line] = [shape("svg"), shape("polyline")];
  svg.setAttribute("viewBox", "0 0 100 24");
  svg.setAttribute("aria-hidden", "true");
  line.setAttribute("points", rates.map((rate, at) => [at * step, 22 - (20 * rate) / top]).join(" "));
  svg.append(line);
  return svg;
}

function reasonOf(job) {
  if (job.last_error?.is_current) return element("small.reason", { title: job.last_error.cause }, job.last_error.cause);
  if (job.stalled_at) return element("small.reason", `waits for its ${job.stalled_at}`);
  return job.scan && bar(job.scan.progress);
}

function row(job) {
  const [state, tone] = stateOf(job);
  const name = element("a", { href: `#/jobs/${job.job_id}` }, tablesOf(job));
  const rate = job.lag_seconds == null ? null : job.messages_per_second;
  return element(
    "tr",
    element("td.id", job.job_id),
    element("td.feed", name, element("small", job.sink_uri)),
    element("td.state", element(`span.badge.${tone}`, state), reasonOf(job)),
    element("td.number", duration(job.lag_seconds)),
    element("td.number", element("span.rate", sparkline(job.history), element("span", count(rate)))),
    element("td.number", bytes(job.retained_wal_bytes)),
  );
}

function tiles(jobs) {
  const having = (tone) => jobs.filter((job) => stateOf(job)[1] === tone);
  const tile = (label, value, tone = "plain") =>
    element(`.card.tile.${tone}`, element("h2", label), element("b", value));
  const troubled = having("bad").length;
  const running = jobs.filter((job) => job.status === "running");
  const lags = running.map((job) => job.lag_seconds);
  return element(
    ".tiles",
    tile("Moving", having("good").length),
    tile("Stalled or failed", troubled, troubled ? "bad" : "plain"),
    tile("Messages a second", count(running.reduce((sum, job) => sum + job.messages_per_second, 0))),
    tile("Largest lag", duration(lags.length ? Math.max(...lags) : null)),
  );
}

export function showList(main, signal) {
  document.title = "Feeds · Tidemark";
  follow("jobs", signal, ({ jobs }) => {
    const urgency = (job) => URGENCY.indexOf(stateOf(job)[1]);
    jobs.sort((one, other) => urgency(one) - urgency(other) || one.job_id - other.job_id);
    const headings = ["Job", "Feed", "State", "Lag", "Messages a second", "Retained WAL"];
    const first = element("a", { href: "#/new" }, "Create the first one");
    const body = jobs.length
      ? element(".card.feeds", table(headings, jobs.map(row)))
      : element(".card.empty", "There are no feeds yet. ", first, ".");
    fill(main, element("h1", "Feeds"), tiles(jobs), body);
  });
}
