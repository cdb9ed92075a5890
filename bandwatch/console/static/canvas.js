// The map's picture and boxes, on a canvas under Plotly's axes: as SVG, thousands of boxes are slow.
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

function cleared(canvas, width, height) {
  Object.assign(canvas.style, { width: `${width}px`, height: `${height}px` });
  Object.assign(canvas, { width: width * devicePixelRatio, height: height * devicePixelRatio });
  const context = canvas.getContext("2d");
  context.scale(devicePixelRatio, devicePixelRatio);
  context.fillStyle = NIGHT;
  context.fillRect(0, 0, width, height);
  return context;
}

/** From bytes, packed as for Plotly, to an image with a pixel for each. */
function shaded({ bdata, shape }) {
  const [rows, columns] = shape.split(",").map(Number);
  const [shades, image] = [atob(bdata), new ImageData(columns, rows)];
  image.data.fill(255);
  NIGHT_RGB.forEach((night, part) => {
    const step = (BRIGHT_RGB[part] - night) / 255;
    for (let cell = 0; cell < shades.length; cell++) {
      image.data[4 * cell + part] = night + step * shades.charCodeAt(cell);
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
