import { card, element } from "./dom.js";
import { clock } from "./format.js";

// Its legend has inline styles, which the page's policy forbids.
Dygraph.PLUGINS = Dygraph.PLUGINS.filter((plugin) => plugin !== Dygraph.Plugins.Legend);

// A canvas does not follow the style sheet into dark mode by itself.
function colors() {
  const color = (name) => getComputedStyle(document.body).getPropertyValue(name).trim();
  return { colors: [color("--accent")], gridLineColor: color("--line"), axisLineColor: color("--line") };
}

// One column of a job's history. Its heading has the last value, or the one under the pointer.
export class Chart {
  constructor(title, column, format, signal) {
    Object.assign(this, { column, format });
    this.value = element("b.reading");
    this.plot = element(".plot");
    this.node = card(title, this.value, this.plot);
    signal.addEventListener("abort", () => this.graph?.destroy());
  }

  // Charts share a row, so all have to be revealed before any is drawn.
  reveal(history) {
    this.node.hidden = !history.some((moment) => moment[this.column] != null);
  }

  draw(history) {
    if (this.node.hidden) return;
    const file = history.map((moment) => [new Date(moment[0] * 1000), moment[this.column]]);
    const end = +file.at(-1)[0];
    const dateWindow = [Math.min(file[0][0], end - 60000), end];
    this.last = this.format(file.at(-1)[1]);
    if (!this.isPointedAt) this.value.textContent = this.last;
    if (this.graph) this.graph.updateOptions({ file, dateWindow, ...colors() });
    else this.graph = new Dygraph(this.plot, file, { ...this.options(), dateWindow });
    this.graph.resize();
  }

  options() {
    const axisLabelFormatter = (value) => (value ? this.format(value) : "0");
    return {
      labels: ["time", "value"],
      interactionModel: {},
      includeZero: true,
      fillGraph: true,
      fillAlpha: 0.12,
      strokeWidth: 2,
      ...colors(),
      gridLineWidth: 1,
      axisLabelFontSize: 11,
      labelsKMG2: this.format(1024).endsWith("KB"),
      axes: {
        x: { drawGrid: false, pixelsPerLabel: 80 },
        y: { axisLabelFormatter, axisLabelWidth: 48, pixelsPerLabel: 32 },
      },
      highlightCallback: (_event, time, points) => {
        this.isPointedAt = true;
        this.value.textContent = `${this.format(points[0].yval)} at ${clock(time)}`;
      },
      unhighlightCallback: () => {
        this.isPointedAt = false;
        this.value.textContent = this.last;
      },
    };
  }
}
