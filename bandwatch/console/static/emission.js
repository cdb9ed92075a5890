// One emission.
import { download, get } from "./api.js";
import { labelTag } from "./colours.js";
import {
  button,
  facts,
  failed,
  fill,
  h,
  link,
  loading,
  onKeys,
  pill,
  toastFailure,
} from "./dom.js";
import * as format from "./format.js";
import { giveLabel, nameForm, undo } from "./labelling.js";
import { portrait } from "./portrait.js";

export async function show(root, { id }, signal, cameFrom) {
  const back = h("a.button.plain", { href: cameFrom }, "← Back");
  onKeys(signal, {
    Escape: () => back.click(),
    n: () => root.querySelector("input")?.focus(),
    u: undo,
  });
  fill(root, loading("Loading the emission…"));
  let result;
  try {
    result = await get("emission", { id }, signal);
  } catch (error) {
    if (error.status === 404) error.advice = "The oldest results make way for new ones.";
    return signal.aborted || fill(root, failed(error, back));
  }

  const given = h("span");
  const showGiven = ({ given_label }) =>
    fill(given, given_label && pill("good", `Labelled “${given_label}”`));
  const refreshGiven = () => get("emission", { id }, signal).then(showGiven, toastFailure);
  showGiven(result);
  addEventListener("undone", refreshGiven, { signal });
  const save = () => download("emission.sigmf", { id }, `${id}.sigmf`).catch(toastFailure);
  const isPart = result.cut.includes("start") || result.cut.includes("end");
  const head = h(
    ".view-head",
    back,
    h("h1", labelTag(result.label)),
    h("span.quiet", `at ${format.frequency(result)}`),
    result.out_of_band && pill("warning", "Out of band"),
    given,
    h(
      ".tools",
      result.can_be_labelled && nameForm((name) => giveLabel([[id]], name, refreshGiven), signal),
      result.pictures && button("Download SigMF", save),
    ),
  );
  const summary = facts([
    ["Sensor", h("a", { href: link("live", { sensor: result.source }) }, result.source)],
    ["Time", format.start(result)],
    [isPart ? "Length of this part" : "Length", format.duration(result.duration_s)],
    ["Width", format.hz(result.bandwidth_hz)],
    ["SNR", format.decibels(result.snr_db)],
    ["Power", format.decibels(result.power_dbfs, result.kind === "psd" ? "dB" : "dBFS")],
    ["Occupancy", "occupancy" in result && format.percent(result.occupancy)],
    ["Family", result.family],
    ["Confidence", format.percent(result.confidence)],
    ["Model", result.model],
    ["Id", h("code", result.id)],
  ]);
  const plots = h("section.card.grow", portrait(result, signal));
  fill(root, h(".view.emission", head, h("section.card.padded", summary), plots));
}
