// Classify recordings that are dropped on the page. Nothing is stored.
import { session, upload } from "./api.js";
import { CONFIDENCE, FREQUENCY, LABEL, LENGTH, OCCUPANCY, SNR, WIDTH } from "./columns.js";
import { button, card, empty, failed, field, fill, h, loading } from "./dom.js";
import { prose, select, table } from "./dom.js";
import * as format from "./format.js";
import { AirMap } from "./map.js";

const FORMATS = [
  ["", "From the file"],
  ["cu8", "cu8 (RTL-SDR)"],
  ["cs8", "cs8 (HackRF)"],
  ["cs16", "cs16"],
  ["cf32", "cf32"],
];
const START = ["Start", "", (row) => `${row.start_s.toFixed(3)} s`];
const COLUMNS = [START, LABEL, FREQUENCY, WIDTH, LENGTH, OCCUPANCY, SNR, CONFIDENCE];

let dropped = []; // files that wait for this view to open

export function take(files) {
  dropped = files;
  dispatchEvent(new Event("dropped"));
}

export function show(root, _parameters, signal) {
  const output = h(".stack");
  const limit = format.bytes(session.max_upload_bytes);
  let [files, running] = [[], new AbortController()];
  signal.addEventListener("abort", () => running.abort());

  async function run() {
    running.abort();
    const own = (running = new AbortController()).signal;
    again.disabled = !files.length;
    if (files.reduce((total, file) => total + file.size, 0) > session.max_upload_bytes) {
      const advice = "`bandwatch classify FILE` has no limit.";
      return fill(
        output,
        h("section.card", failed({ message: `the page takes ${limit} at once`, advice })),
      );
    }
    const progress = loading("Sending…");
    progress.append(button("Cancel", () => (running.abort(), fill(output))));
    fill(output, h("section.card", progress));
    const onSent = (share) =>
      fill(
        progress.querySelector("p"),
        share < 1 ? `Sending… ${format.percent(share)}` : "Classifying…",
      );
    try {
      const answers = await upload(files, Object.fromEntries(new FormData(options)), onSent, own);
      fill(
        output,
        answers.map((answer) => report(answer, own)),
      );
    } catch (error) {
      if (!own.aborted) fill(output, h("section.card", failed(error, button("Try again", run))));
    }
  }

  const titled = (title, option) => [title, " ", h("code", option)];
  const tick = (name, title) => h("label.choice", h("input", { type: "checkbox", name }), title);
  const again = h("button", { disabled: true }, "Classify again");
  const options = h(
    "form.fields.open",
    { onsubmit: (event) => (event.preventDefault(), run()) },
    field(
      titled("Sample rate", "--rate"),
      h("input", { name: "rate", placeholder: "From the file" }),
    ),
    field(
      titled("Tuned to", "--center"),
      h("input", { name: "center", placeholder: "From the file" }),
    ),
    field(titled("Format", "--format"), select(FORMATS, { name: "format" })),
    tick("swap_iq", "Swap I and Q"),
    tick("no_band_plan", "No band plan"),
    again,
  );
  const chooser = h("input", { type: "file", multiple: true, hidden: true });
  chooser.onchange = () => {
    take([...chooser.files]);
    chooser.value = ""; // so that the same file can be chosen again
  };
  const kinds = "Raw IQ, WAV, .npy, a SigMF archive or both files of a pair, or a sweep log.";
  const zone = h(
    ".drop-zone",
    h(
      "",
      h("h2", "Drop recordings anywhere on this page"),
      h("p.quiet", `${kinds} Up to ${limit} at once.`),
    ),
    button("Choose files", () => chooser.click(), ".primary"),
    chooser,
  );
  const about = h("span.quiet", "The live model names what is in a recording. Nothing is stored.");
  const head = h(".view-head", h("h1", "Classify"), about);
  fill(root, h(".view.page", head, h("section.card.padded.stack", zone, options), output));

  const start = () => {
    if (!dropped.length) return;
    [files, dropped] = [dropped, []];
    run();
  };
  addEventListener("dropped", start, { signal });
  start();
}

function report({ name, error, rows, counts, omissions, map: scene }, signal) {
  if (error) {
    const advice = error.includes("--") ? "Fill that in above, and classify again." : "";
    return card(name, null, failed({ message: error, advice }));
  }
  const total = counts.reduce((sum, [, count]) => sum + count, 0);
  const hidden = total > rows.length ? `; ${rows.length.toLocaleString()} are shown` : "";
  const none = empty("No emissions found", "If there should be some, check the options above.");
  const map = scene && new AirMap(signal);
  map?.show(scene);
  const list = h(".scroll", rows.length ? table(COLUMNS, rows) : none);
  const note = h("span.quiet", format.counted(total, "emission") + hidden);
  const leftOut = omissions.length > 0 && h("p.quiet.padded", prose(omissions.join(" ")));
  return card(name, note, h("", h(".survey", map?.element, list), leftOut));
}
