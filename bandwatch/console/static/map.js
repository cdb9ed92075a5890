// Emissions as boxes over a waterfall: frequency runs across, and time up or down.
import { placed, ticks } from "./axes.js";
import { paint, paintSpectrum } from "./canvas.js";
import { labelTag } from "./colours.js";
import { fill, h } from "./dom.js";
import * as format from "./format.js";

const MARGIN = { l: 58, r: 30, t: 6, b: 26 };
const SPECTRUM_SHARE = 0.2;
const REACH_PX = 6;
const [TICK_WIDTH_PX, TICK_HEIGHT_PX] = [85, 40];

export class AirMap {
  #boxes = h("canvas.boxes");
  #spectrum = h("canvas");
  #axes = h("");
  #band = h(".band", { hidden: true }); // what a drag has covered so far
  #plot = h(".plot", { role: "img", "aria-label": "Emissions by time and frequency" });
  #tip = h(".tip", { hidden: true });
  #legend = h(".legend");
  #pressed = null;
  #zoom = {};
  #byLabel = [];
  #scene;
  #legendLink;
  element = h(".map", h(".map-frame", this.#plot, this.#tip), this.#legend);

  /** `onPick` is given the mark that was clicked; `legendLink` gives a label's address. */
  constructor(signal, { onPick, legendLink } = {}) {
    this.#legendLink = legendLink;
    fill(this.#plot, this.#spectrum, this.#boxes, this.#axes, this.#band);
    Object.assign(this.#boxes.style, { left: `${MARGIN.l}px`, bottom: `${MARGIN.b}px` });
    Object.assign(this.#spectrum.style, { left: `${MARGIN.l}px`, top: `${MARGIN.t}px` });
    const resizing = new ResizeObserver(() => this.#paint());
    resizing.observe(this.#plot);
    signal.addEventListener("abort", () => resizing.disconnect());

    const listen = (target, name, act) => target.addEventListener(name, act, { signal });
    listen(this.#plot, "pointermove", (event) => this.#point(event));
    listen(this.#plot, "pointerleave", () => (this.#tip.hidden = true));
    listen(this.#plot, "pointerdown", (event) => (this.#pressed = event.button ? null : event));
    listen(this.#plot, "dblclick", () => this.#zoomTo({}));
    listen(window, "pointermove", (event) => this.#pressed && this.#showDrag(event));
    listen(window, "pointercancel", () => this.#release());
    listen(window, "pointerup", (event) => {
      const from = this.#release();
      if (!from || !this.#scene) return;
      const isClick = Math.hypot(event.x - from.x, event.y - from.y) < REACH_PX;
      const mark = isClick && this.#markAt(from);
      if (mark) onPick?.(mark);
      else if (!isClick) this.#zoomTo({ ...this.#zoom, ...this.#rangesBetween(from, event) });
    });
  }

  /** `span_s` is the time at the bottom and at the top, counted from `origin_s`. */
  show(scene) {
    if (this.#pressed) return; // what is under the pointer stays there
    if (String(scene.band_hz) !== String(this.#scene?.band_hz)) this.#zoom = {};
    this.#scene = { origin_s: 0, ...scene };
    this.#byLabel = [...Map.groupBy(scene.marks, (mark) => mark.label)];
    this.#byLabel.sort(([one], [other]) => one.localeCompare(other));
    const entry = ([label]) =>
      this.#legendLink
        ? h("a", { href: this.#legendLink(label), "data-key": label }, labelTag(label))
        : labelTag(label);
    const labels = JSON.stringify(this.#byLabel.map(([label]) => label));
    if (labels !== this.#legend.labels)
      fill(this.#legend, this.#byLabel.map(entry)).labels = labels;
    this.#paint();
  }

  #paint() {
    const view = this.#scene && this.#view();
    if (!(view?.width > 0 && view.height > 0)) return;
    const { width, height, band_hz, span_s, above } = view;
    paint(this.#boxes, this.#scene, this.#byLabel, view);
    const marks = [
      ...placed(ticks(band_hz, width / TICK_WIDTH_PX, "Hz"), "left", MARGIN.l, width),
      ...placed(ticks(span_s, height / TICK_HEIGHT_PX, "s"), "bottom", MARGIN.b, height),
    ];
    this.#spectrum.hidden = !above;
    if (above) {
      const tall = above - 2 * REACH_PX;
      const levels_db = paintSpectrum(this.#spectrum, this.#scene.spectrum, view, tall);
      marks.push(
        ...placed(ticks(levels_db, 3, "dB"), "bottom", MARGIN.b + height + above - tall, tall),
      );
    }
    fill(this.#axes, marks);
  }

  /** The ranges that are shown, zoomed or not, their size, and what one pixel is of each. */
  #view() {
    const { band_hz, span_s, spectrum } = { ...this.#scene, ...this.#zoom };
    const [[low_hz, high_hz], [bottom_s, top_s]] = [band_hz, span_s];
    const width = this.#plot.clientWidth - MARGIN.l - MARGIN.r;
    const whole = this.#plot.clientHeight - MARGIN.t - MARGIN.b;
    const above = spectrum ? Math.round(SPECTRUM_SHARE * whole) : 0;
    const height = whole - above;
    const [pixel_hz, pixel_s] = [(high_hz - low_hz) / width, (top_s - bottom_s) / height];
    return { band_hz, span_s, low_hz, bottom_s, width, height, above, pixel_hz, pixel_s };
  }

  /** In pixels from the lower left of the boxes. */
  #place({ clientX, clientY }) {
    const { left, bottom } = this.#boxes.getBoundingClientRect();
    return [clientX - left, bottom - clientY];
  }

  /** The pixels that a drag covers, across and up. A live map keeps its whole time. */
  #covered(from, to) {
    const { width, height } = this.#view();
    const places = [from, to].map((event) => this.#place(event));
    return [width, height].map((size, axis) => {
      const ends = places.map((place) => Math.min(Math.max(place[axis], 0), size));
      const isWhole = Math.abs(ends[0] - ends[1]) < 3 * REACH_PX || (axis && this.#scene.isLive);
      return isWhole ? [0, size] : ends.sort((one, other) => one - other);
    });
  }

  #rangesBetween(from, to) {
    const { low_hz, bottom_s, pixel_hz, pixel_s } = this.#view();
    const [across, up] = this.#covered(from, to);
    const band_hz = across.map((pixels) => low_hz + pixels * pixel_hz);
    const span_s = up.map((pixels) => bottom_s + pixels * pixel_s);
    return this.#scene.isLive ? { band_hz } : { band_hz, span_s };
  }

  #showDrag(event) {
    const from = this.#pressed;
    if (!this.#scene || Math.hypot(event.x - from.x, event.y - from.y) < REACH_PX) return;
    const [[left, right], [bottom, top]] = this.#covered(from, event);
    const box = {
      left: MARGIN.l + left,
      bottom: MARGIN.b + bottom,
      width: right - left,
      height: top - bottom,
    };
    for (const [name, pixels] of Object.entries(box)) this.#band.style[name] = `${pixels}px`;
    this.#band.hidden = false;
  }

  #release() {
    const from = this.#pressed;
    [this.#pressed, this.#band.hidden] = [null, true];
    return from;
  }

  #zoomTo(ranges) {
    this.#zoom = ranges;
    this.#paint();
  }

  #markAt(event) {
    if (!this.#scene) return null;
    const { low_hz, bottom_s, width, height, pixel_hz, pixel_s } = this.#view();
    const [across, up] = this.#place(event);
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
