// A node's training and held-out figures as text, as a table, and on its card.

import { cardFrame, headlineHeight, shareBar } from "../card.js";
import { button, clamp, count, element } from "../dom.js";

/** Four significant digits, but never coarser than units. */
export function numberText(value, digits = 4) {
  if (value === null || value === undefined) return "–";
  if (Math.abs(value) >= 1e15 || (value && Math.abs(value) < 1e-4)) return value.toExponential(digits - 1);
  return Math.abs(value) >= 10 ** (digits - 1) ? count(Math.round(value)) : (value + 0).toLocaleString("en", { maximumSignificantDigits: digits });
}

export function shareText(share) {
  if (share === null || share === undefined) return "–";
  return share > 0 && share < 0.001 ? "<0.1%" : share < 1 && share > 0.999 ? ">99.9%" : `${(100 * share).toFixed(1)}%`;
}

export function figureText(value, { format }) {
  return format === "share" ? shareText(value) : numberText(value);
}

/** The sets of rows that have figures: a key of a node's record, and a heading. */
export function rowSets(state) {
  return [["train", "train"], ["heldOut", "held out"]].filter(([key]) => state.nodes["1"][key]);
}

/** A figure's name without the target's, which the legend gives. */
export function shortName({ name }, { target }) {
  return name.replace(`rate of ${target} `, "rate of ").replace("rate of = ", "rate of ");
}

/** A table's cells are narrow, so millions are abridged, and given in full on hovering. */
function figureCell(value, figure, key) {
  const title = figureText(value, figure);
  const isLong = Math.abs(value) >= 1e6 && Math.abs(value) < 1e15;
  return element(`td.${key}`, { title }, isLong ? value.toLocaleString("en", { notation: "compact", maximumSignificantDigits: 4 }) : title);
}

/** A line for each figure, and for each of `records` a column for each set of rows. */
export function figureTable(state, records, heading) {
  const sets = rowSets(state);
  const cells = (cell) => records.flatMap((record) => sets.map(([key, title]) => cell(record[key], key, title)));
  const line = (figure, k) =>
    element("tr", element("th", { title: figure.name }, shortName(figure, state)), cells((values, key) => figureCell(values?.[k], figure, key)));
  return element("table.figures", element("col"), cells(() => element(sets.length > 1 ? "col.values" : "col.values.alone")), heading, element("tr", element("td"), cells((_, __, title) => element("th", title))), state.figures.map(line));
}

export function builderCardSize(state) {
  const longest = Math.max(...state.figures.map((figure) => shortName(figure, state).length));
  const width = 14 + clamp(6.2 * longest, 84, 150) + 54 * rowSets(state).length;
  return { width, height: 54 + headlineHeight(state.tree.nodes, width) + 14 * state.figures.length };
}

export function builderCard(node, state, toggle) {
  const record = state.nodes[node.number];
  const fold = (event) => {
    event.stopPropagation();
    toggle();
  };
  const corner = [
    record.locked && element("span.tag", "locked"),
    record.fixed && element("span.tag", "set by hand"),
    node.split && button(node.open ? "fold" : `▸ ${count(node.leaves)} leaves`, fold, { tabIndex: -1, className: "fold" }),
  ];
  return cardFrame(node, corner, [shareBar(node), figureTable(state, [record])].filter(Boolean));
}
