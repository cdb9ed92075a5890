// Emissions as boxes over a waterfall: frequency runs across, and time up or down.
import { paint } from "./canvas.js";
import { labelTag } from "./colours.js";
import { fill, h } from "./dom.js";
import * as format from "./format.js";
import { axis, curve, draw } from "./plots.js";

const MARGIN = { l: 58, r: 30, t: 6, b: 26 };
const SPECTRUM_SHARE = 0.2;
const REACH_PX = 6;

export class AirMap {
  #plot = h(".plot", { role: "img", "aria-label": "Emissions by time and frequency" });
  #canvas = h("canvas");
  #tip = h(".tip", { hidden: true });
  #legend = h(".legend");
  #pressed = null;
  #scene;
  #signal;
  #legendLink;
  #byLabel = [];
  element = h(".map", h(".map-frame", this.#canvas, this.#plot, this.#tip), this.#legend);

  /** `onPick` is given the mark that was clicked; `legendLink` gives a label's address. */
  constructor(signal, { onPick, legendLink } = {}) {
    this.#signal = signal;
    this.#legendLink = legendLink;
    Object.assign(this.#canvas.style, { left: `${MARGIN.l}px`, bottom: `${MARGIN.b}px` });
    const listen = (target, name, act) => target.addEventListener(name, act, { signal });
    listen(this.#plot, "pointermove", (event) => this.#point(event));
    listen(this.#plot, "pointerleave", () => (this.#tip.hidden = true));
    listen(this.#plot, "pointerdown", (event) => (this.#pressed = event));
    listen(window, "pointercancel", () => (this.#pressed = null));
    // Plotly covers the page while a button is down, so the plot itself never sees it come up.
    listen(window, "pointerup", (event) => {
      const from = this.#pressed;
      this.#pressed = null;
      const isClick = from && Math.hypot(event.x - from.x, event.y - from.y) < REACH_PX;
      const mark = isClick && this.#markAt(from);
      if (mark) onPick?.(mark);
    });
  }

  /** `span_s` is the time at the bottom and at the top, counted from `origin_s`. */
  async show(scene) {
    if (this.#pressed) return; // drawing would end the drag
    const isFirst = !this.#scene;
    this.#scene = { origin_s: 0, ...scene };
    const { band_hz, span_s, spectrum, marks } = this.#scene;
    const byLabel = [...Map.groupBy(marks, (mark) => mark.label)];
    byLabel.sort(([one], [other]) => one.localeCompare(other));
    this.#byLabel = byLabel;
    if (isFirst) this.#paint(); // Plotly may take a while to load
    const entry = ([label]) =>
      this.#legendLink
        ? h("a", { href: this.#legendLink(label), "data-key": label }, labelTag(label))
        : labelTag(label);
    const labels = JSON.stringify(byLabel.map(([label]) => label));
    if (labels !== this.#legend.labels) fill(this.#legend, byLabel.map(entry)).labels = labels;

    // Axes are drawn only for a trace, though it be empty.
    const traces = [curve({ x: [], y: [] }), spectrum && { ...curve(spectrum), yaxis: "y2" }];
    const frequencies = { ticksuffix: "Hz", exponentformat: "SI", minexponent: 0, showgrid: false };
    const times = { ticksuffix: " s", showgrid: false, domain: [0, this.#share()] };
    const levels = { ticksuffix: " dB", nticks: 4, showgrid: false, fixedrange: true };
    const layout = {
      margin: MARGIN,
      uirevision: String(band_hz), // a zoom lasts until the tuning changes
      xaxis: axis({ ...frequencies, range: [...band_hz] }),
      yaxis: axis({ ...times, range: [...span_s], fixedrange: Boolean(scene.isLive) }),
      yaxis2: axis({ ...levels, domain: [1.015 - SPECTRUM_SHARE, 1] }),
    };
    await draw(this.#plot, traces.filter(Boolean), layout, this.#signal);
    if (!this.#plot.layout) return void (this.#scene = null);
    this.#paint();
    if (!isFirst) return;
    this.#plot.on("plotly_relayout", () => this.#paint());
    this.#plot.on("plotly_relayouting", (dragged) => this.#paint(dragged));
  }

  #paint(dragged) {
    paint(this.#canvas, this.#scene, this.#byLabel, this.#scales(dragged));
  }

  #share() {
    return this.#scene.spectrum ? 1 - SPECTRUM_SHARE : 1;
  }

  /** The ranges that are shown, zoomed or not, and what one pixel is of each. */
  #scales(dragged = {}) {
    const range = (name, whole) =>
      (this.#plot.layout?.[name]?.range ?? whole).map(
        (end, place) => dragged[`${name}.range[${place}]`] ?? end,
      );
    const [low_hz, high_hz] = range("xaxis", this.#scene.band_hz);
    const [bottom_s, top_s] = range("yaxis", this.#scene.span_s);
    const width = this.#plot.clientWidth - MARGIN.l - MARGIN.r;
    const height = (this.#plot.clientHeight - MARGIN.t - MARGIN.b) * this.#share();
    const [pixel_hz, pixel_s] = [(high_hz - low_hz) / width, (top_s - bottom_s) / height];
    return { low_hz, bottom_s, width, height, pixel_hz, pixel_s };
  }

  #markAt({ clientX, clientY }) {
    if (!this.#scene) return null;
    const { low_hz, bottom_s, width, height, pixel_hz, pixel_s } = this.#scales();
    const frame = this.#plot.getBoundingClientRect();
    const [across, up] = [clientX - frame.left - MARGIN.l, frame.bottom - MARGIN.b - clientY];
    if (across < 0 || across > width || up < 0 || up > height) return null;
    const [at_hz, at_s] = [
      low_hz + across * pixel_hz,
      this.#scene.origin_s + bottom_s + up * pixel_s,
    ];
    let [nearest, least] = [null, REACH_PX];
    for (const mark of this.#scene.marks) {
      const off_hz = Math.abs(at_hz - mark.frequency_hz) - mark.bandwidth_hz / 2;
      const off_s = Math.abs(at_s - mark.time_s - mark.duration_s / 2) - mark.duration_s / 2;
      const pixels = Math.max(off_hz / pixel_hz, off_s / Math.abs(pixel_s));
      if (pixels < least) [nearest, least] = [mark, pixels];
    }
    return nearest;
  }

  #point(event) {
    const mark = this.#markAt(event);
    this.#tip.hidden = !mark;
    this.#plot.classList.toggle("pointing", Boolean(mark && this.#scene.isLive));
    if (!mark) return;
    const where = `${format.hz(mark.frequency_hz, 6)}, ${format.hz(mark.bandwidth_hz)} wide`;
    fill(this.#tip, h("", labelTag(mark.label), ` ${format.percent(mark.confidence)}`), where);
    const frame = this.#plot.getBoundingClientRect();
    const left = Math.min(event.clientX - frame.left + 12, frame.width - this.#tip.offsetWidth);
    Object.assign(this.#tip.style, {
      left: `${left}px`,
      top: `${event.clientY - frame.top + 16}px`,
    });
  }
}
