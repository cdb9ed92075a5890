// The map's picture, boxes and spectrum. Plotly takes over a second to load, and draws boxes slowly.
import { paintOf } from "./colours.js";

const [NIGHT_RGB, BRIGHT_RGB] = [
  [11, 19, 32],
  [174, 187, 208],
];
const NIGHT = `rgb(${NIGHT_RGB})`;
const MIN_BOX_PX = 3;
const TILE_PX = 6;
const STRIPES = {
  "/": "M-1 7L7-1M-1 1L1-1M5 7L7 5",
  "|": "M3 0V6",
  "-": "M0 3H6",
  x: "M0 0L6 6M0 6L6 0",
};

/** `view` has the canvas's size, the frequency and time at its lower left, and those of a pixel. */
export function paint(canvas, { picture, origin_s, isLive }, marksByLabel, view) {
  const { width, height, low_hz, bottom_s, pixel_hz, pixel_s } = view;
  const context = cleared(canvas, width, height);
  context.fillStyle = NIGHT;
  context.fillRect(0, 0, width, height);
  const across = (at_hz) => (at_hz - low_hz) / pixel_hz;
  const down = (at_s) => height - (at_s - origin_s - bottom_s) / pixel_s;
  if (picture) {
    const { x0, dx, y0, dy } = picture;
    context.save();
    context.transform(dx / pixel_hz, 0, 0, -dy / pixel_s, across(x0 - dx / 2), down(y0 - dy / 2));
    context.drawImage(shaded(picture.z), 0, 0);
    context.restore();
  }
  for (const [label, marks] of marksByLabel) {
    const boxes = new Path2D();
    for (const { frequency_hz, bandwidth_hz, time_s, duration_s } of marks) {
      const wide = Math.max(bandwidth_hz / pixel_hz, MIN_BOX_PX);
      const high = Math.max(duration_s / Math.abs(pixel_s), MIN_BOX_PX) * -Math.sign(pixel_s);
      boxes.rect(across(frequency_hz) - wide / 2, down(time_s), wide, high);
    }
    const { colour, pattern } = paintOf(label);
    // A recording's picture is sharp enough to be worth seeing through its boxes.
    context.globalAlpha = isLive ? 0.9 : 0.25;
    context.fillStyle = pattern ? context.createPattern(tile(colour, pattern), "repeat") : colour;
    context.fill(boxes);
    Object.assign(context, { globalAlpha: 1, strokeStyle: colour, lineWidth: 1.5 });
    if (!isLive) context.stroke(boxes);
  }
}

/** Gives the levels at the canvas's bottom and top. */
export function paintSpectrum(canvas, { y, x0, dx }, { width, low_hz, pixel_hz }, height) {
  const context = cleared(canvas, width, height);
  const levels_db = new Float32Array(bytesOf(y).buffer);
  const known_db = levels_db.filter(Number.isFinite);
  const [bottom_db, top_db] = [Math.min(...known_db) - 2, Math.max(...known_db) + 2];
  levels_db.forEach((level_db, bin) => {
    const down = (height * (top_db - level_db)) / (top_db - bottom_db);
    context.lineTo((x0 + bin * dx - low_hz) / pixel_hz, down);
  });
  Object.assign(context, { strokeStyle: "#2f8fdd", lineWidth: 1.25, lineJoin: "round" }).stroke();
  return [bottom_db, top_db];
}

function bytesOf({ bdata }) {
  const text = atob(bdata);
  return new Uint8Array(text.length).map((_, place) => text.charCodeAt(place));
}

function cleared(canvas, width, height) {
  Object.assign(canvas.style, { width: `${width}px`, height: `${height}px` });
  Object.assign(canvas, { width: width * devicePixelRatio, height: height * devicePixelRatio });
  const context = canvas.getContext("2d");
  context.scale(devicePixelRatio, devicePixelRatio);
  return context;
}

/** An image with a pixel for each of the packed bytes. */
function shaded(packed) {
  const [rows, columns] = packed.shape.split(",").map(Number);
  const [shades, image] = [bytesOf(packed), new ImageData(columns, rows)];
  image.data.fill(255);
  NIGHT_RGB.forEach((night, part) => {
    const step = (BRIGHT_RGB[part] - night) / 255;
    for (let cell = 0; cell < shades.length; cell++) {
      image.data[4 * cell + part] = night + step * shades[cell];
    }
  });
  const canvas = new OffscreenCanvas(columns, rows);
  canvas.getContext("2d").putImageData(image, 0, 0);
  return canvas;
}

function tile(colour, pattern) {
  const canvas = new OffscreenCanvas(TILE_PX, TILE_PX);
  const context = canvas.getContext("2d");
  Object.assign(context, { fillStyle: colour, strokeStyle: NIGHT, lineWidth: 1.2 });
  context.fillRect(0, 0, TILE_PX, TILE_PX);
  context.stroke(new Path2D(STRIPES[pattern]));
  return canvas;
}
