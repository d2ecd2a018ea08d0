const NONE = "–";
const short = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const digits = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });

export const count = (value) => (value == null ? NONE : short.format(value));
export const percent = (share) => `${Math.round(100 * share)}%`;
export const clock = (time) => new Date(time).toLocaleTimeString("en-GB");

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
  return `${Number((seconds / 3600).toFixed(1))} h`;
}

// A job's state in one word, and its tone.
export function stateOf(job) {
  if (job.stalled_at) return ["stalled", "bad"];
  if (job.status === "failed") return ["failed", "bad"];
  if (job.status.startsWith("pause")) return [job.status, "warn"];
  if (job.status !== "running") return [job.status, "quiet"];
  if (job.last_error?.is_current) return ["retrying", "warn"];
  return [job.scan ? "scanning" : "running", "good"];
}

export function tablesOf(job) {
  const names = job.tables.slice(0, 3).map((name) => name.replace(/^(".*?"|\w+)\.(public\.)?/, ""));
  const more = job.table_count - names.length;
  return (names.join(", ") || "no tables") + (more ? ` and ${more} more` : "");
}
