// The columns of a table of results.
import { labelTag } from "./colours.js";
import * as format from "./format.js";

export const TIME = ["Time", "", format.start];
export const SENSOR = ["Sensor", ".name.wide-only", (row) => row.source];
export const LABEL = ["Label", ".name", (row) => labelTag(row.label)];
export const FREQUENCY = ["Frequency", ".number", format.frequency];
export const WIDTH = ["Width", ".number.wide-only", (row) => format.hz(row.bandwidth_hz)];
export const LENGTH = ["Length", ".number.wide-only", (row) => format.duration(row.duration_s)];
export const SNR = ["SNR", ".number.wide-only", (row) => format.decibels(row.snr_db)];
export const OCCUPANCY = [
  "On",
  ".number.wide-only",
  (row) => ("occupancy" in row ? format.percent(row.occupancy) : ""),
];
export const CONFIDENCE = ["Conf.", ".number", (row) => format.percent(row.confidence)];
