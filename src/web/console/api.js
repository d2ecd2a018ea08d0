import { clock, setServerTime } from "./format.js";

const POLL_MS = 2000;
const PATIENCE_MS = 4000;

// Throws {cause, remedy}. The path is relative, for a proxy that adds a prefix.
export async function call(path, body, signal) {
  const post = body && { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  let response, answer;
  try {
    response = await fetch(new URL(`api/${path}`, location.origin + location.pathname), { ...post, signal });
    answer = await response.json();
  } catch {
    throw { cause: "the server does not answer", remedy: "see that it runs" };
  }
  setServerTime(response.headers.get("Date"));
  if (!response.ok) throw answer.error;
  return answer;
}

// A page that is not current says so, and loses its colours, so that nothing on it looks healthy.
export function setStale(text) {
  const banner = document.getElementById("offline");
  banner.hidden = !text;
  banner.textContent = text;
  document.body.classList.toggle("stale", Boolean(text));
}

// Shows the answers to `paths` every two seconds, until `signal` aborts. After them come those to
// `constants`, which are asked for only once. Returns a function that asks again at once.
export function follow(paths, signal, show, constants = []) {
  let timer, shownAt, latest, known;
  async function poll() {
    clearTimeout(timer);
    if (signal.aborted || document.hidden) return;
    const patience = (latest = AbortSignal.timeout(PATIENCE_MS));
    const ask = (path) => call(path, null, patience);
    const asked = Promise.all([...paths.map(ask), ...(known ?? constants.map(ask))]);
    const [answers, error] = await asked.then((values) => [values], (reason) => [null, reason]);
    if (signal.aborted || patience !== latest) return;
    timer = setTimeout(poll, POLL_MS);
    if (error) {
      const lead = shownAt ? `This page is as of ${clock(shownAt)}` : "This page cannot be shown";
      setStale(`${lead}: ${error.cause}; ${error.remedy}.`);
      return;
    }
    shownAt = Date.now();
    known = answers.slice(paths.length);
    setStale("");
    show(...answers);
  }
  document.addEventListener("visibilitychange", poll, { signal });
  poll();
  return poll;
}
