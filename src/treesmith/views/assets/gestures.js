// Moving a stage by mouse, fingers, wheel and keyboard.

import { clamp } from "./dom.js";

const ARROWS = { ArrowLeft: [1, 0], ArrowRight: [-1, 0], ArrowUp: [0, 1], ArrowDown: [0, -1] };
const ZOOM_KEYS = { "+": 1.25, "=": 1.25, "-": 0.8 };

/** `onMove` is called before each move. A stage that `isEmbedded` leaves the plain wheel to the page around it. */
export function addGestures(stage, isEmbedded, onMove) {
  addDragging(stage, onMove);
  stage.box.addEventListener("wheel", (event) => {
    if (isEmbedded && !event.ctrlKey && !event.metaKey) return; // a touchpad's pinch arrives with Ctrl
    event.preventDefault();
    onMove();
    const pixels = event.deltaMode ? 20 * event.deltaY : event.deltaY;
    stage.zoom(Math.exp(-clamp(pixels, -50, 50) / 200), ...pointOn(stage, event));
  });
  stage.box.addEventListener("keydown", (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    if (event.key === "Tab") return stepThroughCards(stage, event);
    if (event.key in ARROWS) stage.pan(...ARROWS[event.key].map((direction) => 60 * direction));
    else if (event.key in ZOOM_KEYS) zoomByKey(stage, ZOOM_KEYS[event.key]);
    else if (event.key === "0") stage.fit();
    else return;
    event.preventDefault();
    onMove();
  });
}

function pointOn(stage, { clientX, clientY }) {
  const { left, top } = stage.box.getBoundingClientRect();
  return [clientX - left, clientY - top];
}

function zoomByKey(stage, factor) {
  const place = stage.focused() && stage.placeOf(stage.focused());
  stage.zoom(factor, place?.x, place?.y);
}

/** The browser cannot do this, as cards out of view do not exist. After the last card, Tab leaves the stage. */
function stepThroughCards(stage, event) {
  const next = stage.shown[stage.shown.indexOf(stage.focused()) + (event.shiftKey ? -1 : 1)];
  if (!next) return;
  event.preventDefault();
  stage.focus(next);
}

/** One pointer pans, and two pinch. Only pointers that went down on the stage count. */
function addDragging(stage, onMove) {
  const { box } = stage;
  const points = new Map();
  let hasMoved = false;
  const measure = () => {
    const [first, second = first] = points.values();
    const [x, y] = [0, 1].map((axis) => (first[axis] + second[axis]) / 2);
    return { x, y, spread: Math.hypot(first[0] - second[0], first[1] - second[1]) };
  };
  box.onpointerdown = (event) => {
    if (event.isPrimary) points.clear();
    if (event.button === 0) points.set(event.pointerId, pointOn(stage, event));
    hasMoved = points.size > 1;
  };
  box.onpointermove = (event) => {
    if (!event.buttons) points.delete(event.pointerId);
    const [last, point] = [points.get(event.pointerId), pointOn(stage, event)];
    if (!last || !(hasMoved || Math.hypot(point[0] - last[0], point[1] - last[1]) > 5)) return;
    hasMoved = true;
    box.setPointerCapture(event.pointerId);
    onMove();
    const before = measure();
    points.set(event.pointerId, point);
    const after = measure();
    stage.pan(after.x - before.x, after.y - before.y);
    if (before.spread && after.spread) stage.zoom(after.spread / before.spread, after.x, after.y);
  };
  box.onpointerup = box.onpointercancel = box.onpointerleave = (event) => points.delete(event.pointerId);
  box.addEventListener("click", (event) => hasMoved && event.detail && event.stopPropagation(), true);
}
