// What a node looks like: its card, and its tooltip.

import { clamp, count, element, swatch } from "./dom.js";
import { ruleOf } from "./nodes.js";

const MAX_HEADLINE_LINES = 12;
export const MISSING_MARK = ["?", "missing values go this way"];
export const MINORITY_MARK = ["!", "answers against its majority"];

export function badge([symbol, title]) {
  return element(symbol === "?" ? "span.badge" : "span.badge.strong", { title }, symbol);
}

export function shareBar(node) {
  const segments = (node.bar ?? []).map(([start, end, colour]) =>
    element("div", { style: `left: ${100 * start}%; width: ${100 * (end - start)}%; background: ${colour}` }),
  );
  return node.bar && element("div.line", element("div.bar", segments), node.barText && element("span", node.barText));
}

/** The height that the longest answer needs, as one with several scores takes a line or two for each. */
export function headlineHeight(nodes, cardWidth) {
  const linesOf = ({ answer = "" }) => answer.split("\n").reduce((sum, line) => sum + Math.ceil((8 * line.length) / cardWidth), 0);
  return 2 + 12 * clamp(nodes.reduce((most, node) => Math.max(most, linesOf(node)), 0), 2, MAX_HEADLINE_LINES);
}

/** Lets a long name break between the words of `MonthlyIncome` or `monthly_income`. */
function breakable(text) {
  return text.split(/(?<=[a-z])(?=[A-Z])|(?<=_)/).flatMap((part) => [part, element("wbr")]);
}

/** The frame of a card: the label of its edge, its number and its headline, with `corner` and `body` in it. */
export function cardFrame(node, corner, body) {
  const headline = (node.open ? node.question : (node.answer ?? node.question)) ?? "";
  const card = element(
    `div.card.${node.leaves === 1 ? "leaf" : node.open ? "" : "stacked"}`,
    { tabIndex: -1, role: "button" },
    node.outcome && element("div.outcome", element("span", node.outcome), node.takesMissing && badge(MISSING_MARK)),
    element("div.line", element("span.number", `#${node.number}`), node.againstMajority && badge(MINORITY_MARK), corner),
    element(headline.length > 15 ? "div.headline.long" : "div.headline", breakable(headline)),
    body,
  );
  card.classList.toggle("several", headline.includes("\n"));
  card.dataset.number = node.number;
  card.style.setProperty("--colour", node.colour);
  return card;
}

export function viewerCard(node) {
  const isEnd = !node.open && node.leaves > 1;
  const notes = [node.shareText, isEnd ? `${node.split ? "▸ " : ""}${count(node.leaves)} leaves` : node.note];
  const body = [shareBar(node), ...notes.map((note) => note && element("div.note", note))];
  return cardFrame(node, element("span", node.rows), body);
}

export function ruleLines(node) {
  return element("div.rule", ruleOf(node).map((line) => element("div", `${line} `)));
}

export function tooltipContent(node) {
  const figure = (name, value, colour) => element("div.figure", element("span", colour && swatch(colour), name), value);
  return [
    element("b", [`Node ${node.number}`, node.rows].filter(Boolean).join(" · ")),
    node.answer && figure("answer", element("b", node.answer)),
    node.againstMajority && element("div", badge(MINORITY_MARK), ` ${MINORITY_MARK[1]}`),
    ...[...(node.tooltip ?? []), ...(node.answerScores ?? [])].map(([name, value, colour]) => figure(name, element("span", value), colour)),
    ruleLines(node),
  ].filter(Boolean);
}
