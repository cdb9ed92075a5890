// The marks along the map's edges. They are elements, so that they follow the theme.
import { h } from "./dom.js";

const PREFIXES = ["", "k", "M", "G", "T"];

/** Round values from `from` to `to`, about `count` of them, each as `[text, share of the way]`. */
export function ticks([from, to], count, unit) {
  const rough = Math.abs(to - from) / Math.max(count, 1);
  if (!(rough > 0 && rough < Infinity)) return [];
  const decade = 10 ** Math.floor(Math.log10(rough));
  const step = decade * [1, 2, 5, 10].find((times) => times * decade >= rough);
  const [first, last] = [
    Math.ceil(Math.min(from, to) / step),
    Math.floor(Math.max(from, to) / step),
  ];
  const digits = Math.log10(Math.max(Math.abs(from), Math.abs(to), 1));
  const thousands = unit === "Hz" ? Math.min(Math.floor(digits / 3), PREFIXES.length - 1) : 0;
  return Array.from({ length: last - first + 1 }, (_, place) => {
    const value = (first + place) * step;
    const number = String(Number((value / 1000 ** thousands).toPrecision(12))).replace("-", "−");
    return [`${number} ${PREFIXES[thousands]}${unit}`, (value - from) / (to - from)];
  });
}

/** `side` is "left" or "bottom": that from which `start` and `length` count their pixels. */
export function placed(marks, side, start, length) {
  return marks.map(([text, share]) => {
    const element = h(side === "left" ? "span.scale.across" : "span.scale.up", text);
    element.style[side] = `${start + share * length}px`;
    return element;
  });
}
