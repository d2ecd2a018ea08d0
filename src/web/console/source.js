import { follow } from "./api.js";
import { badge, bar, card, element, facts, fill, hint, notice, table } from "./dom.js";
import { NONE, bytes, duration, momentAndAge, now, stateOf, titleOf } from "./format.js";

const linkTo = (job) => element("a", { href: `#/jobs/${job.job_id}` }, titleOf(job));

// Each feed's bar runs from the oldest change that is kept to the one that the feed has reached.
function positions(feeds, jobs, oldest, newest) {
  const row = ({ job_id: id, position }) => {
    const job = jobs.get(id);
    const at = position && Date.parse(position);
    const share = at && (at >= newest ? 1 : (at - oldest) / (newest - oldest));
    return [
      linkTo(job),
      badge(stateOf(job)),
      element(`.${stateOf(job)[1]}`, position ? momentAndAge(position) : "It has not begun.", bar(share ?? 0)),
      job.held_log_bytes == null ? NONE : bytes(job.held_log_bytes),
    ];
  };
  const known = feeds.filter((feed) => jobs.has(feed.job_id));
  if (!known.length) return hint("No feed reads from here.");
  known.sort((one, other) => (one.position ?? "").localeCompare(other.position ?? ""));
  return element(".rows.positions", table(["Feed", "State", "Has read up to", ">Holds"], known.map(row)));
}

function tile(label, value, ...more) {
  return element(".card.tile", element("span", label), element("b", value), more);
}

function capture(one, source, jobs) {
  const [oldest, newest] = [one.oldest, one.newest].map(Date.parse);
  const holder = jobs.get(one.held_by);
  const tone = { running: "good", retrying: "warn" }[one.status] ?? (one.error ? "bad" : "quiet");
  return element(
    "section.card.stack.capture",
    element("h3", element("span", `Slot ${one.slot_name}`), badge([one.status, tone])),
    one.error && notice(tone === "good" ? "warn" : tone, "The slot is not being read", one.error),
    facts({
      Database: source.addresses.length > 1 && source.addresses[one.shard],
      Publication: one.publication,
      "The slot is behind by": one.slot_lag_bytes != null && bytes(one.slot_lag_bytes),
      "Its change log has": bytes(one.log_bytes),
      "Not yet delivered": [bytes(one.held_log_bytes), holder && one.held_log_bytes > 0 && [", held by ", linkTo(holder)]],
      "Oldest change": one.oldest && momentAndAge(one.oldest),
      "Newest change": one.newest && momentAndAge(one.newest),
    }),
    positions(one.feeds, jobs, oldest, newest),
  );
}

function postgres(source, jobs) {
  const { captures, log_bytes: used, log_bytes_max: limit } = source;
  const starts = captures.filter((one) => one.oldest).map((one) => Date.parse(one.oldest));
  const reach = starts.length ? Math.max(1, Math.round((now() - Math.min(...starts)) / 1000)) : null;
  const lags = captures.map((one) => one.slot_lag_bytes).filter((lag) => lag != null);
  return [
    element(
      ".tiles",
      tile("Slots", `${captures.length}`, element("small", "Feeds share one where they can.")),
      tile("Behind the database by", bytes(lags.length ? Math.max(...lags) : null), element("small", "PostgreSQL keeps this much WAL.")),
      tile("Change log", bytes(used), element("small", `of ${bytes(limit)}`), bar(limit ? used / limit : 0)),
      tile("Replays reach back", duration(reach), element("small", `The log keeps up to ${duration(source.retention_seconds)}.`)),
    ),
    captures.map((one) => capture(one, source, jobs)),
    !captures.length && element(".card.empty", "There is no slot yet. The first feed makes one."),
  ];
}

function store(source, jobs) {
  const oldest = now() - 1000 * source.retention_seconds;
  return card(
    "Feeds",
    hint(`The store keeps ${duration(source.retention_seconds)} of history, and more for a feed that is further behind.`),
    positions(source.store_feeds, jobs, oldest, now()),
  );
}

export function showSource(main, signal) {
  document.title = "Source · Tidemark";
  follow(["source", "jobs"], signal, (source, listed) => {
    const jobs = new Map(listed.jobs.map((job) => [job.job_id, job]));
    const heading = element("div", element("h1", "Source"), hint(source.addresses.join(", ") || "The embedded store"));
    fill(main, heading, (source.store_feeds ? store : postgres)(source, jobs));
  });
}
