// A column's histogram with the mean of y in each bin, the gain at every cut, and a cut to drag.

import { clamp, element } from "../dom.js";
import { offsetAt } from "../row.js";
import { numberText, shareText } from "./figures.js";

const CHART = { width: 400, gainTop: 16, gainBottom: 62, barsTop: 82, barsBottom: 132, height: 148, margin: 6 };
const CUT_KEYS = { ArrowLeft: -1, ArrowDown: -1, ArrowRight: 1, ArrowUp: 1, PageDown: -10, PageUp: 10, Home: -Infinity, End: Infinity };

/** A cut as one would type it: a date is in its column's time zone, to the millisecond. */
export function cutText(value, { kind, timeZone }) {
  if (kind !== "date") return String(value);
  const moment = Math.floor(value / 1000);
  return new Date(moment + ((timeZone && offsetAt(moment, timeZone)) || 0)).toISOString().replace(/(T00:00)?:00\.000Z$|(\.000)?Z$/, "").replace("T", " ");
}

/** Bins' means are rates if they all lie between 0 and 1. */
export function meanFormat(means) {
  return means.every((mean) => mean === null || (mean >= 0 && mean <= 1)) ? shareText : numberText;
}

function shape(tag, attributes, text = "") {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.textContent = text;
  return made;
}

export class CutChart {
  constructor(column, onCut, onEnter) {
    this.column = column;
    this.binWidth = (CHART.width - 2 * CHART.margin) / Math.max(column.rows.length, 1);
    this.leftSide = shape("rect", { class: "left-side", x: 0, y: 0, height: CHART.barsBottom });
    this.handle = shape("path", { class: "handle", d: `M0 ${CHART.gainTop - 3}V${CHART.gainBottom + 4}M0 ${CHART.barsTop}V${CHART.barsBottom}M-4 ${CHART.gainBottom - 10}h8v14h-8z` });
    const picture = shape("svg", { viewBox: `0 0 ${CHART.width} ${CHART.height}`, "aria-hidden": true });
    picture.append(this.leftSide, ...this.histogram(), ...this.gains(), ...this.ticks(), this.handle);
    this.root = element("div.chart", { tabIndex: 0, role: "slider", ariaLabel: "Drag the cut, or move it with the arrows" }, picture);
    const cuts = column.cuts.threshold;
    const drag = ({ clientX }) => {
      const box = picture.getBoundingClientRect();
      const distances = cuts.map((cut) => Math.abs(this.xOf(cut) - ((clientX - box.left) / box.width) * CHART.width));
      const nearest = cuts[distances.indexOf(Math.min(...distances))];
      if (nearest !== undefined && nearest !== this.cut) onCut(nearest);
    };
    this.root.onpointerdown = (event) => {
      this.root.setPointerCapture(event.pointerId);
      drag(event);
    };
    this.root.onpointermove = (event) => this.root.hasPointerCapture(event.pointerId) && drag(event);
    this.root.onkeydown = (event) => {
      const step = CUT_KEYS[event.key];
      if (event.key === "Enter") onEnter();
      if (!step || !cuts.length) return;
      event.preventDefault();
      const from = step > 0 ? cuts.findLastIndex((cut) => cut <= this.cut) : cuts.findLastIndex((cut) => cut < this.cut) + 1;
      onCut(cuts[clamp(from + step, 0, cuts.length - 1)]);
    };
  }

  setCut(cut) {
    this.cut = cut ?? Infinity;
    const x = this.xOf(this.cut);
    this.leftSide.setAttribute("width", x);
    this.handle.setAttribute("transform", `translate(${x})`);
    Object.assign(this.root, { ariaValueNow: cut, ariaValueText: cut === null ? "any value" : cutText(cut, this.column) });
  }

  /** Every bin is drawn equally wide, so that a long tail does not squeeze the rest. */
  xOf(value) {
    const { edges } = this.column;
    const bin = clamp(edges.findLastIndex((edge) => edge <= value), 0, edges.length - 2);
    const within = (value - edges[bin]) / (edges[bin + 1] - edges[bin]) || 0;
    return CHART.margin + this.binWidth * (bin + clamp(within, 0, 1));
  }

  histogram() {
    const { rows, means, meanName } = this.column;
    const [most, room] = [Math.max(...rows, 1), CHART.barsBottom - CHART.barsTop];
    const known = means.filter((mean) => mean !== null);
    const [low, high, format] = [Math.min(...known), Math.max(...known), meanFormat(means)];
    const shapes = rows.flatMap((n, bin) => {
      const [x, height] = [CHART.margin + bin * this.binWidth, n && Math.max((room * n) / most, 1)];
      const bar = shape("rect", { class: "rows", x, y: CHART.barsBottom - height, width: Math.max(this.binWidth - 1, 0.5), height });
      const cy = CHART.barsBottom - 3 - (room - 6) * ((means[bin] - low) / (high - low) || 0);
      return means[bin] === null ? [bar] : [bar, shape("circle", { class: "mean", cx: x + this.binWidth / 2, cy, r: 2.2 })];
    });
    const range = known.length ? `● ${meanName}: ${format(low)} to ${format(high)}` : "";
    const y = CHART.barsTop - 5;
    return [...shapes, shape("text", { x: CHART.margin, y }, "rows"), shape("text", { class: "mean", x: CHART.width - CHART.margin, y, "text-anchor": "end" }, range)];
  }

  gains() {
    const { threshold, gain } = this.column.cuts;
    const known = gain.filter((value) => value !== null);
    const [low, high] = [Math.min(0, ...known), Math.max(0, ...known)];
    const yOf = (value) => CHART.gainBottom - (CHART.gainBottom - CHART.gainTop) * ((value - low) / (high - low) || 0);
    // A gain holds until the next cut. After a gap comes a line of no length, so that a lone cut shows as a dot.
    const steps = gain.map((value, k) => {
      const [x, y] = [this.xOf(threshold[k]), yOf(value)];
      return value === null ? "" : k && gain[k - 1] !== null ? `H${x}V${y}` : `M${x} ${y}h0`;
    });
    const title = high > 0 ? `gain at each cut, up to ${numberText(high, 3)}` : "no cut gains anything";
    return [
      shape("path", { class: "axis", d: `M0 ${yOf(0)}H${CHART.width}` }),
      shape("path", { class: "gain", d: steps.join("") }),
      shape("text", { class: "gain", x: CHART.margin, y: 10 }, title),
    ];
  }

  ticks() {
    const { edges, kind } = this.column;
    const last = edges.length - 1;
    const chosen = new Set((kind === "date" ? [0, 0.5, 1] : [0, 0.2, 0.4, 0.6, 0.8, 1]).map((place) => Math.round(place * last)));
    return [...chosen].filter((k) => edges[k] !== undefined).map((k) => {
      const text = kind === "date" ? cutText(edges[k], this.column).slice(0, 10) : numberText(edges[k], 3);
      const anchor = k === 0 ? "start" : k === last ? "end" : "middle";
      return shape("text", { x: CHART.margin + k * this.binWidth, y: CHART.height - 3, "text-anchor": anchor }, text);
    });
  }
}
