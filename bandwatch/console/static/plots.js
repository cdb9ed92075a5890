// Plotly, loaded when it is first needed. It reads markup in text, so it is never given users' text.
// Its axes take their colours from the style sheet.
import { ApiError } from "./api.js";
import { h } from "./dom.js";

const IS_TOUCHED = matchMedia("(pointer: coarse)").matches;
const CONFIG = { displayModeBar: false, showTips: false, doubleClick: "reset" };
let library;

function load() {
  library ??= new Promise((resolve, reject) => {
    const onerror = () => {
      library = null;
      reject(new ApiError(0));
    };
    document.head.append(h("script", { src: "plotly.min.js", onload: resolve, onerror }));
  });
  return library;
}

export function axis(options = {}) {
  return { zeroline: false, ticks: "outside", ticklen: 3, ticklabeloverflow: "allow", ...options };
}

export function curve(points, colour = "#2f8fdd") {
  return { ...points, type: "scatter", mode: "lines", line: { color: colour, width: 1.25 } };
}

export function picture(cells, colorscale) {
  const shades = { zmin: 0, zmax: 255, colorscale, showscale: false };
  return { ...cells, ...shades, type: "heatmap", zsmooth: "fast" };
}

/** Fill `element` with a plot that follows its size, and is freed when `signal` ends. */
export async function draw(element, traces, layout, signal) {
  await load();
  if (signal.aborted || !element.isConnected) return;
  const size = () => ({ width: element.clientWidth, height: element.clientHeight });
  if (!element.layout) {
    const resizing = new ResizeObserver(() => {
      const { width, height } = size();
      const hasChanged = width !== element.layout.width || height !== element.layout.height;
      if (width && height && hasChanged) Plotly.relayout(element, { width, height });
    });
    resizing.observe(element);
    signal.addEventListener("abort", () => {
      resizing.disconnect();
      Plotly.purge(element);
    });
  }
  const usual = {
    ...size(),
    font: { family: "system-ui, sans-serif", size: 11 },
    paper_bgcolor: "transparent",
    plot_bgcolor: "transparent",
    showlegend: false,
    hovermode: false,
    dragmode: IS_TOUCHED ? false : "zoom", // a finger has to scroll the page
  };
  await Plotly.react(element, traces, { ...usual, ...layout }, CONFIG);
}
