import { follow } from "./api.js";
import { badge, bar, button, element, fill, input, table } from "./dom.js";
import { HEALTH, bytes, capital, count, duration, percent, stateOf, tablesOf, titleOf, withReadableTimes } from "./format.js";

// The search and the filter outlast a visit to another page.
const search = input("search", { type: "search", placeholder: "Search names, tables and sinks", ariaLabel: "Search" });
let chosen = null;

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
  const [concern] = job.concerns;
  if (concern) {
    const lead = ["running", "pending"].includes(job.status) ? "" : `${concern.summary}: `;
    return element("small.reason", { title: concern.cause }, lead + withReadableTimes(concern.cause));
  }
  if (job.health === "stopped") return element("small", job.status);
  return job.scan && [element("small", `scanning, ${percent(job.scan.progress)}`), bar(job.scan.progress)];
}

function row(job) {
  const isRunning = job.status === "running";
  const about = [`Job ${job.job_id}`, job.name && tablesOf(job), job.sink_uri].filter(Boolean).join(" · ");
  return [
    [element("a", { href: `#/jobs/${job.job_id}` }, titleOf(job)), element("small.about", { title: about }, about)],
    [badge(stateOf(job)), reasonOf(job)],
    duration(job.lag_seconds),
    element("span.rate", isRunning && sparkline(job.history), element("span", count(isRunning ? job.messages_per_second : null))),
    bytes(job.retained_wal_bytes),
  ];
}

function matches(job) {
  const text = [job.job_id, job.name, job.status, job.sink_uri, job.description, ...job.tables].join(" ").toLowerCase();
  const words = search.value.toLowerCase().split(/\s+/);
  return (!chosen || job.health === chosen) && words.every((word) => text.includes(word));
}

// A feed that an error has stopped comes before one that still delivers.
function urgency(job) {
  return 2 * Object.keys(HEALTH).indexOf(job.health) + (stateOf(job)[1] === "bad" || job.status === "paused" ? 0 : 1);
}

export function showList(main, signal) {
  document.title = "Feeds · Tidemark";
  const [summary, tiles, body] = [element("p.hint"), element(".tiles"), element(".stack")];
  let jobs;

  function tile([health, [word, tone]]) {
    const number = jobs.filter((job) => job.health === health).length;
    const choose = () => {
      chosen = chosen === health ? null : health;
      show();
    };
    const kind = `card.tile.${number ? tone : "quiet"}`;
    return button([element("span", capital(word)), element("b", `${number}`)], choose, { kind, ariaPressed: chosen === health });
  }

  function feeds() {
    if (!jobs.length)
      return element(".card.empty", "There are no feeds yet. ", element("a", { href: "#/new" }, "Create the first one"), ".");
    const shown = jobs.filter(matches).sort((one, other) => urgency(one) - urgency(other) || one.job_id - other.job_id);
    if (!shown.length) return element(".card.empty", "No feed matches.");
    return element(".card.feeds", table(["Feed", "State", ">Lag", ">Messages a second", ">Retained WAL"], shown.map(row)));
  }

  function show() {
    if (!jobs) return;
    const running = jobs.filter((job) => job.status === "running");
    const rate = running.reduce((sum, job) => sum + job.messages_per_second, 0);
    const lag = Math.max(...running.map((job) => job.lag_seconds));
    fill(summary, running.length > 0 && `${count(rate)} messages a second · the largest lag is ${duration(lag)}`);
    fill(tiles, Object.entries(HEALTH).map(tile));
    fill(body, feeds());
  }

  search.oninput = show;
  main.append(element(".head", element("div", element("h1", "Feeds"), summary), search), tiles, body);
  follow(["jobs"], signal, (answer) => {
    jobs = answer.jobs;
    show();
  });
}
