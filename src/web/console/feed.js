import { call, follow } from "./api.js";
import { Chart } from "./chart.js";
import { askToCancel, askToEdit, askToReplay, askToRescan } from "./dialogs.js";
import { badge, bar, button, card, element, fill, hint, notice } from "./dom.js";
import { TableList, deadLetters, details, pipeline, sample, spans } from "./feed_cards.js";
import { copyIntoForm } from "./form.js";
import { bytes, capital, count, duration, percent, plural, stateOf, titleOf } from "./format.js";
import { remedyButtons } from "./remedies.js";

const CONCERNS_SHOWN_MAX = 5;
const LIVE = ["running", "paused", "failed"];

// The statuses in which each step can be taken. Each has its own button, which never moves.
const STEPS = {
  Pause: ["running"],
  Resume: ["paused", "failed"],
  Edit: LIVE,
  Rescan: LIVE,
  Replay: LIVE,
  Cancel: [...LIVE, "pending", "pause-requested"],
};

class FeedPage {
  constructor(main, id, signal) {
    Object.assign(this, { id, signal });
    [this.title, this.refusal, this.top, this.bottom] = [1, 2, 3, 4].map(() => element(".stack"));
    this.charts = [
      new Chart("Messages a second", 2, count, signal),
      new Chart("Lag", 1, duration, signal),
      new Chart("Retained WAL", 3, bytes, signal),
    ];
    this.tableList = new TableList((table) => this.take("Rescan", table));
    this.buttons = Object.keys(STEPS).map((step) =>
      button(step, () => this.take(step), { kind: step === "Cancel" && "danger", disabled: true }),
    );
    main.append(
      element(".head", this.title, element(".actions.steps", this.buttons)),
      this.refusal,
      this.top,
      element(".charts", this.charts.map((chart) => chart.node)),
      this.tableList.node,
      this.bottom,
    );
    this.refresh = follow([`jobs/${id}`, `jobs/${id}/tables`], signal, (job, { tables }, { options }) => {
      Object.assign(this, { job, tables, alterable: options.filter((option) => option.is_alterable) });
      this.show();
    }, ["options"]);
  }

  can(step) {
    return STEPS[step].includes(this.job.status) && !this.obstacleTo(step);
  }

  // Says why this kind of feed cannot take the step, if it cannot.
  obstacleTo(step) {
    const { can_resume: canResume, status, options, replay_obstacles: obstacles } = this.job;
    const onlyScans = options.initial_scan === "only" || "initial_scan_only" in options;
    if (step === "Replay") return obstacles.other_sink?.cause;
    if (step === "Rescan" && onlyScans) return "the job only scans once";
    return ["Pause", "Edit"].includes(step) && !canResume && status === "running" && "the job's scan could not go on after a pause";
  }

  // Throws the server's refusal.
  async post(step, body = {}) {
    const job = await call(`jobs/${this.id}/${step}`, body);
    await this.refresh();
    return job;
  }

  // `preset` fills in the step's dialog.
  async take(step, preset) {
    const ask = { Edit: askToEdit, Rescan: askToRescan, Replay: askToReplay, Cancel: askToCancel }[step];
    this.isBusy = true;
    this.show();
    fill(this.refusal);
    try {
      await (ask ? ask(this, preset) : this.post(step.toLowerCase()));
    } catch (error) {
      fill(this.refusal, notice("bad", `${step} has failed`, error));
    }
    this.isBusy = false;
    this.show();
  }

  notices() {
    const { concerns, scan, status, stalled_at: stalledAt, running_status: doing } = this.job;
    const tone = stateOf(this.job)[1];
    const title = (concern, at) => (stalledAt && at === 0 ? `it has stalled at its ${stalledAt}` : concern.summary);
    const more = concerns.length - CONCERNS_SHOWN_MAX;
    const holds = { cause: "PostgreSQL or the store keeps its changes until you resume it or cancel it." };
    return [
      concerns.slice(0, CONCERNS_SHOWN_MAX).map((one, at) => notice(tone, title(one, at), one, remedyButtons(one, this))),
      more > 0 && hint(`The server's log has the other ${plural(more, "reason")}.`),
      !concerns.length && status === "paused" && notice("quiet", "It is paused", holds),
      !concerns.length && !LIVE.includes(status) && doing && notice("quiet", doing),
      scan && card("Scan", element("b.reading", `${percent(scan.progress)}, ${plural(scan.rows, "row")}`), bar(scan.progress)),
    ];
  }

  show() {
    if (this.signal.aborted) return;
    const { job } = this;
    const isRunning = job.status === "running";
    document.title = `${titleOf(job)} · Tidemark`;
    const about = [`Job ${this.id}`, !isRunning && job.status, job.sink_uri].filter(Boolean).join(" · ");
    fill(this.title, element("div", element("h1", element("span", titleOf(job)), badge(stateOf(job))), hint(about)));
    for (const one of this.buttons) {
      one.disabled = this.isBusy || !this.can(one.textContent);
      one.title = capital(this.obstacleTo(one.textContent) || "");
    }
    fill(this.top, this.notices(), isRunning && pipeline(job));
    for (const chart of this.charts) chart.reveal(job.history);
    for (const chart of this.charts) chart.draw(job.history);
    this.tableList.show(this.tables, this.can("Rescan"));
    const copy = button("Copy into a new feed", () => copyIntoForm(job.statement));
    fill(this.bottom, deadLetters(job), isRunning && [spans(job), sample(job)], details(job, [copy]));
  }
}

export function showFeed(main, id, signal) {
  document.title = `Job ${id} · Tidemark`;
  new FeedPage(main, id, signal);
}
