export const NONE = "–";
const short = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const digits = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });
const day = new Intl.DateTimeFormat("en-GB", { day: "numeric", month: "short", year: "numeric" });

export const count = (value) => (value == null ? NONE : short.format(value));
export const percent = (share) => `${Math.round(100 * share)}%`;
export const clock = (time) => new Date(time).toLocaleTimeString("en-GB");
export const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);
export const plural = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
export const literal = (text) => `'${text.replaceAll("'", "''")}'`;

export function bytes(value) {
  if (value == null) return NONE;
  const power = Math.min(4, Math.floor(Math.log2(Math.max(value, 1)) / 10));
  return `${digits.format(value / 1024 ** power)} ${["B", "KB", "MB", "GB", "TB"][power]}`;
}

export function duration(seconds) {
  if (seconds == null) return NONE;
  if (seconds < 1) return `${Math.round(seconds * 1000)} ms`;
  if (seconds < 100) return `${Number(seconds.toFixed(1))} s`;
  if (seconds < 6000) return `${Number((seconds / 60).toFixed(1))} min`;
  if (seconds < 172800) return `${Number((seconds / 3600).toFixed(1))} h`;
  return `${Number((seconds / 86400).toFixed(1))} days`;
}

// Ages go by the server's clock, which the browser's may not agree with.
let skew = 0;
export const now = () => Date.now() + skew;
export function setServerTime(date) {
  if (date) skew = Date.parse(date) - Date.now();
}

// A time in the browser's zone, with its date unless that is today's.
export function moment(time) {
  const date = day.format(new Date(time));
  return date === day.format(now()) ? clock(time) : `${date}, ${clock(time)}`;
}

export function momentAndAge(time) {
  const seconds = Math.round((now() - new Date(time)) / 1000);
  return `${moment(time)} (${seconds < 3 ? "just now" : `${duration(seconds)} ago`})`;
}

// The milliseconds of a feed's timestamp, such as 1798182903312913000.0000000000.
export const millisOf = (timestamp) => Number(timestamp.slice(0, timestamp.indexOf(".") - 6));
export const withReadableTimes = (text) => text.replace(/(?<!')\b\d{19}\.\d{10}\b/g, (time) => moment(millisOf(time)));

// The server's five states of health, the most urgent first.
export const HEALTH = {
  stalled: ["stalled", "bad"],
  needs_attention: ["needs attention", "warn"],
  moving: ["moving", "good"],
  idle: ["idle", "calm"],
  stopped: ["stopped", "quiet"],
};

// The word and the tone of a job's badge.
export function stateOf(job) {
  if (job.status === "pending" && job.health === "idle") return ["starting", "quiet"];
  const [word, tone] = HEALTH[job.health];
  return [word, job.concerns.length && !["running", "pending"].includes(job.status) ? "bad" : tone];
}

export const shortName = (table) => table.replace(/^public\./, "");

export function tablesOf(job) {
  const names = job.tables.slice(0, 3).map((name) => shortName(name.replace(/^("([^"]|"")*"|[^."]+)\./, "")));
  const more = job.table_count - names.length;
  if (!names.length) return job.status === "pending" ? "A new feed" : "No tables";
  return names.join(", ") + (more ? ` and ${more} more` : "");
}

export const titleOf = (job) => job.name ?? tablesOf(job);
