import { button } from "./dom.js";
import { copyIntoForm } from "./form.js";

// Returns a button for each step that a concern's remedy names, and that the job can take now.
// The remedy of an error from before the server's restart is a part of its cause.
export function remedyButtons({ cause, remedy, table }, page) {
  const text = remedy || cause;
  const offer = (label, step, preset) => page.can(step) && button(label, () => page.take(step, preset));
  const isAlterable = (name) => page.alterable.some((option) => option.name === name);
  const settings = [...text.matchAll(/\b([a-z_]+)='([^']*)'/g)].filter(([, name]) => isAlterable(name));
  const option = `${remedy} ${cause}`.match(/\b(dead_letter|avro_schema_prefix|webhook_client_timeout|max_retained_wal|gc_protect_expires_after)\b/);
  const isEnded = !page.can("Cancel");
  return [
    ...settings.map(([setting, name, value]) => offer(`Set ${setting}`, "Edit", { [name]: value })),
    !settings.length && option && offer(`Set ${option[1]}`, "Edit", { [option[1]]: page.job.options[option[1]] ?? "" }),
    /ALTER CHANGEFEED|\b(ADD another|DROP it|DROP the)\b/.test(text) && offer("Edit the feed", "Edit"),
    /\bRESCAN\b/.test(text) && offer("Rescan a table", "Rescan", table),
    offer("Resume the feed", "Resume"),
    /\bCANCEL\b|\bcancel (it|the)/.test(text) && offer("Cancel the feed", "Cancel"),
    page.job.statement && (isEnded || /create (it|the feed) (again|anew)|a new feed/.test(text)) &&
      button(isEnded ? "Create it again" : "Copy into a new feed", () => copyIntoForm(page.job.statement)),
  ].filter(Boolean);
}
