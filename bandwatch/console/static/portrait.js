// One emission's plots, from its excerpt, and its class probabilities.
import { labelTag } from "./colours.js";
import { empty, h, meter, toastFailure } from "./dom.js";
import * as format from "./format.js";
import { axis, curve, draw, picture } from "./plots.js";

const MARGIN = { l: 44, r: 22, t: 8, b: 22 };

function panel(title, note, body) {
  return h("figure", h("figcaption", h("h3", title), h("span.quiet", note)), body);
}

function probabilities(result) {
  const line = ([label, chance]) =>
    h("li", labelTag(label), format.percent(chance, 1), meter(chance));
  const list = h("ul.chances", Object.entries(result.probabilities).map(line));
  return panel("Probabilities", "the likeliest classes", list);
}

function withoutSamples(result) {
  if (result.kind === "psd") {
    return empty("A sweep has no samples", "Record this band as IQ samples to see its modulation.");
  }
  return empty(
    "Its samples are not kept",
    "Only the newest results keep theirs; `BANDWATCH_EXCERPTS_BUDGET` says how many bytes.",
  );
}

/** The plots are drawn once the caller has put the element in the page. */
export function portrait(result, signal) {
  const { pictures } = result;
  const plot = (title, note, trace, xaxis, yaxis) => {
    const element = h(".plot", { role: "img", "aria-label": title });
    const layout = { margin: MARGIN, xaxis: axis(xaxis), yaxis: axis(yaxis) };
    draw(element, [trace], layout, signal).catch(toastFailure);
    return panel(title, note, element);
  };
  const [ms, kHz] = [
    { ticksuffix: " ms", nticks: 5 },
    { ticksuffix: " kHz", nticks: 5, exponentformat: "none" },
  ];
  if (!pictures) {
    const note = "dB from its mean";
    const band = result.band_picture && plot("Spectrum", note, curve(result.band_picture), kHz, {});
    return h(".portrait.bare", band || withoutSamples(result), probabilities(result));
  }
  const edge_khz = -pictures.spectrum.x0;
  const square = { range: [-2, 2], dtick: 1, constrain: "domain" };
  const dots = {
    type: "scatter",
    mode: "markers",
    marker: { color: "#2f8fdd", size: 3, opacity: 0.5 },
  };
  const rate = pictures.symbol_rate_hz && format.hz(pictures.symbol_rate_hz, 4).replace("Hz", "Bd");
  return h(
    ".portrait",
    plot("Spectrum", "dB from its peak", curve(pictures.spectrum), kHz, {}),
    plot("Spectrogram", "kHz from its centre", picture(pictures.spectrogram, "Viridis"), ms, {}),
    probabilities(result),
    plot("Envelope", "of its peak", curve(pictures.envelope), ms, { range: [0, 1.05] }),
    plot(
      "Instantaneous frequency",
      "kHz",
      curve(pictures.frequency),
      { ...ms, range: pictures.legible_ms },
      { range: [-edge_khz, edge_khz] },
    ),
    plot(
      "Constellation",
      rate ? `symbols at ${rate}` : "samples; no symbol clock",
      { ...pictures.constellation, ...dots },
      square,
      { ...square, scaleanchor: "x" },
    ),
  );
}
