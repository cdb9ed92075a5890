// What is on the air: one sensor's map, and the list of every sensor's emissions.
import { download, get, poll } from "./api.js";
import { CONFIDENCE, FREQUENCY, LABEL, LENGTH, SENSOR, SNR, WIDTH } from "./columns.js";
import { button, card, empty, failed, fill, h, link, loading, onKeys } from "./dom.js";
import { select, table, toastFailure } from "./dom.js";
import { filterBar, filtersIn, offer } from "./filters.js";
import * as format from "./format.js";
import { AirMap } from "./map.js";

const INTERVAL_MS = 1000;
const SENSORS_INTERVAL_MS = 5000;
const TURNS_BETWEEN_SEARCHES = 10;
const YEARS_S = 1e8;
const WINDOWS_S = [10, 30, 120, 600, 3600];
const [SAMPLES_WINDOW_S, SWEEPS_WINDOW_S] = [30, 600];

export function show(root, parameters, signal) {
  const filters = filtersIn(parameters);
  const pause = button("Pause", () => setPaused(!view.isPaused));
  const setPaused = (isPaused) => {
    view.isPaused = isPaused;
    pause.textContent = isPaused ? "Resume" : "Pause";
    pause.classList.toggle("primary", isPaused);
  };
  const save = button("Export CSV", async () => {
    Object.assign(save, { disabled: true, textContent: "Exporting…" });
    await download("emissions.csv", filters, "bandwatch.csv").catch(toastFailure);
    Object.assign(save, { disabled: false, textContent: "Export CSV" });
  });
  pause.title = "Key: P";
  const bar = filterBar("live", parameters, pause, save);
  const view = { parameters, filters, signal, isPaused: false, sensors: [] };
  const [map, list] = [mapCard(view), listCard(view)];
  fill(root, h(".view.live", bar.element, h(".panes", map.element, list.element)));
  onKeys(signal, { p: () => pause.click() });

  const noteSensors = async () => {
    view.sensors = (await get("sensors", {}, signal)).sensors;
    offerSensors(view.sensors.map((sensor) => sensor.name));
  };
  const offerSensors = (names) => [bar, map].forEach((part) => part.offerSensors(names));
  // Without ingest there are no spectra, but stored results can still be shown.
  let asking;
  poll(signal, SENSORS_INTERVAL_MS, () => (asking = noteSensors().catch(() => {})));
  const sensorsKnown = Promise.race([asking, new Promise((resolve) => setTimeout(resolve, 1000))]);

  const refresh = async () => {
    if (view.isPaused) return;
    const rows = await list.refresh();
    offerSensors(rows.map((row) => row.source));
    await sensorsKnown;
    await map.refresh(rows);
  };
  poll(signal, INTERVAL_MS, refresh, (error) => [map, list].forEach((part) => part.fail(error)));
}

function listCard({ parameters, filters, signal }) {
  const body = h(".scroll", loading("Loading emissions…"));
  const note = h("span.quiet");
  const older = h("a.button.plain", { hidden: true }, "Older");
  const newest = h(
    "a.button.plain",
    { href: link("live", { ...parameters, before: "" }) },
    "Newest",
  );
  const address = (row) => link("emission", { id: row.id });
  const time = ["Time", "", (row) => h("a", { href: address(row) }, format.start(row))];
  const columns = [time, SENSOR, LABEL, FREQUENCY, WIDTH, LENGTH, SNR, CONFIDENCE];
  const rowOf = (row) => ({ className: "opens", onclick: () => (location.hash = address(row)) });
  const canHover = matchMedia("(hover: hover)").matches;
  let [shown, rows, after, turn] = ["", [], 0, 0];

  // Rows that moved under the pointer or the focus could not be picked.
  function isHeld() {
    const isInUse = body.matches(":focus-within") || (canHover && body.matches(":hover"));
    return (isInUse || body.scrollTop > 0) && body.querySelector("table");
  }

  async function refresh() {
    // Searching only what is new is cheap. Now and then all is searched: results also age out.
    if (++turn % TURNS_BETWEEN_SEARCHES === 0) after = 0;
    const wanted = { ...filters, after, before: parameters.before };
    const page = !isHeld() && (await get("emissions", wanted, signal));
    if (!page || isHeld()) {
      note.textContent = "Held while you look through it";
      return rows;
    }
    note.textContent = parameters.before ? "Earlier results" : "";
    after = page.after;
    if (!page.rows) return rows;
    rows = page.rows;
    const { before } = page;
    Object.assign(older, { hidden: !before, href: link("live", { ...parameters, before }) });
    const latest = JSON.stringify(rows);
    if (latest !== shown) fill(body, rows.length ? table(columns, rows, rowOf) : nothing(filters));
    shown = latest;
    return rows;
  }

  function fail(error) {
    const isTypo = error.status === 400;
    error.advice = isTypo
      ? "Correct the filter above."
      : `${error.advice ?? ""} This page keeps trying.`;
    if (shown !== error.message) fill(body, failed(error));
    [shown, after, note.textContent, older.hidden] = [error.message, 0, "", true];
  }

  const tools = h(".tools", note, parameters.before && newest, older);
  return { element: card("Emissions", tools, body), refresh, fail };
}

function nothing(filters) {
  if (Object.keys(filters).length) {
    const clear = h("a.button", { href: link("live") }, "Clear the filters");
    return empty("Nothing matches", "Emissions that match will appear here as they arrive.", clear);
  }
  return empty(
    "Nothing heard yet",
    "Start a sensor: `bandwatch sensor simulated --id demo` needs no hardware.",
    h("a.button", { href: link("classify") }, "Or classify a recording"),
  );
}

function mapCard(view) {
  const { parameters, filters, signal } = view;
  const go = (changes) => (location.hash = link("live", { ...parameters, ...changes }));
  const map = new AirMap(signal, {
    onPick: ({ id }) => (location.hash = link("emission", { id })),
    legendLink: (label) => link("live", { ...parameters, label, before: "" }),
  });
  const sensorList = h("select", { name: "map", "aria-label": "The map's sensor", hidden: true });
  sensorList.onchange = () =>
    go(filters.sensor ? { sensor: sensorList.value } : { map: sensorList.value });
  const windowList = select(
    WINDOWS_S.map((span_s) => [span_s, format.duration(span_s)]),
    { name: "window", ariaLabel: "How much time the map shows", hidden: true },
  );
  windowList.onchange = () => go({ window: windowList.value });
  // A sensor that scans has several tunings. The map stays on one.
  const tuningList = h("select", { name: "tuning", ariaLabel: "The map's tuning", hidden: true });
  tuningList.onchange = () => go({ tuning: tuningList.value });
  let tuning = parameters.tuning;
  const note = h("span.quiet");
  const body = h(".grow", loading("Loading the map…"));
  let [sensor, marks, after, shown] = [filters.sensor ?? parameters.map, [], 0, null];

  function put(name, make) {
    if (shown !== name) fill(body, make());
    if (name !== "map") note.textContent = "";
    shown = name;
  }

  function showTunings({ tuning_hz, tunings_hz }) {
    tuning = String(tuning_hz);
    tuningList.hidden = tunings_hz.length < 2 || Boolean(filters.band);
    if (tuningList.matches(":focus") && tuningList.length) return;
    fill(
      tuningList,
      tunings_hz.map((value) => h("option", { value }, format.hz(value, 5))),
    );
    tuningList.value = tuning;
  }

  async function refresh(rows) {
    sensor ??= rows[0]?.source ?? view.sensors.find(({ state }) => state === "ok")?.name;
    if (!sensor)
      return put("none", () => empty("No sensor to show", "Its spectrum will appear here."));
    const isSweeping = view.sensors.find(({ name }) => name === sensor)?.report?.mode === "psd";
    const usual_s = isSweeping ? SWEEPS_WINDOW_S : SAMPLES_WINDOW_S;
    const window_s = WINDOWS_S.find((span_s) => span_s === Number(parameters.window)) ?? usual_s;
    offer(sensorList, [sensor]);
    if (sensorList.hidden) {
      Object.assign(sensorList, { value: sensor, hidden: false });
      Object.assign(windowList, { value: window_s, hidden: false });
    }
    const isPast = filters.until || parameters.before;
    const band = filters.band ?? (tuning && `${tuning}:${tuning}`);
    const [news, heard] = await Promise.all([
      get("marks", { ...filters, sensor, after, before: parameters.before }, signal),
      isPast ? null : get("spectra", { sensor, band, window_s }, signal).catch(() => null),
    ]);
    if (heard) showTunings(heard);
    after = news.after;
    marks = [...marks, ...news.marks].slice(-news.limit);
    if (!marks.length && !heard) {
      return put("quiet", () =>
        empty("Nothing to map", "This sensor has sent nothing that matches."),
      );
    }
    const ends_s = marks.map((mark) => mark.time_s + mark.duration_s);
    // A file that states no time has results by the second of the file, and spectra by the clock.
    const isByClock = !(ends_s.at(-1) < YEARS_S);
    const latest_s = ends_s.slice(-100).filter((time_s) => isByClock || time_s < YEARS_S);
    const end_s = Math.max((isByClock && heard?.time_s) || -Infinity, ...latest_s);
    const inView = marks.filter(
      (_, place) => ends_s[place] > end_s - window_s && ends_s[place] < end_s + window_s,
    );
    put("map", () => map.element);
    const band_hz = within(heard?.band_hz ?? bandOf(inView), news.band_hz);
    const times = { origin_s: end_s, span_s: [-window_s, 0], isLive: true };
    const drawn = { spectrum: heard?.spectrum, picture: isByClock && heard?.picture };
    map.show({ ...times, ...drawn, band_hz, marks: inView });
    const end = isByClock ? format.moment(1000 * end_s) : format.duration(end_s);
    const cut =
      inView.length === news.limit ? `; the newest ${format.counted(news.limit, "result")}` : "";
    note.textContent = `Up to ${end}${cut}`;
  }

  return {
    element: card("Map", h(".tools", note, sensorList, tuningList, windowList), body),
    refresh,
    fail: () => put("failed", () => empty("No map for now", "It comes back with the list.")),
    offerSensors: (names) => offer(sensorList, names),
  };
}

/** The part of a band that the filter asks for, if they overlap. */
function within(band_hz, wanted_hz) {
  if (!wanted_hz) return band_hz;
  const shared_hz = [Math.max(band_hz[0], wanted_hz[0]), Math.min(band_hz[1], wanted_hz[1])];
  return shared_hz[0] < shared_hz[1] ? shared_hz : wanted_hz;
}

/** Around the marks, in round steps, so that the axis does not creep as they come and go. */
function bandOf(marks) {
  const low_hz = Math.min(...marks.map((mark) => mark.frequency_hz - mark.bandwidth_hz));
  const high_hz = Math.max(...marks.map((mark) => mark.frequency_hz + mark.bandwidth_hz));
  const step_hz = 10 ** Math.floor(Math.log10((high_hz - low_hz) / 2 + 1));
  return [step_hz * Math.floor(low_hz / step_hz), step_hz * Math.ceil(high_hz / step_hz)];
}
