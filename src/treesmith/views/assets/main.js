// The cards, the tooltip, the row's fields and the controls.

const byId = (id) => document.getElementById(id);
const { nodes, columns, legend, remarks, inForest } = JSON.parse(byId("data").textContent);
const stage = new Stage(nodes, makeCard);
const count = (number) => number.toLocaleString("en");

function swatch(colour) {
  const made = element("span", "swatch");
  made.style.background = colour;
  return made;
}

function ancestry(node) {
  const line = [node];
  while (line.at(-1).depth) line.push(nodes[line.at(-1).parent]);
  return line.reverse();
}

/** The number that `print_tree` shows: in binary, a 1 and then a digit for each turn. */
function numberOf(node) {
  const turns = ancestry(node).map((step) => (step.position === step.parent + 1 ? 0 : 1));
  return BigInt(`0b${turns.join("")}`).toString();
}

/** A later clause on the same column includes the earlier ones, and takes their place. */
function ruleOf(node) {
  const clauses = new Map(ancestry(node).slice(1).map((step) => [step.subject, step.clause]));
  return [...clauses.values()].join("\nand ") || "all rows";
}

function makeBar(node) {
  const bar = element("div", "bar");
  for (const [start, end, background] of node.bar) {
    const place = { left: `${100 * start}%`, width: `${100 * (end - start)}%`, background };
    Object.assign(bar.appendChild(element("div", "")).style, place);
  }
  return element("div", "line", bar, node.barText && element("span", "", node.barText));
}

function makeCard(node) {
  const isLeaf = node.leaves === 1;
  const number = numberOf(node);
  const headline = (node.open ? node.question : (node.answer ?? node.question)) ?? "";
  const note = isLeaf || node.open ? node.note : `${node.split ? "▸ " : ""}${count(node.leaves)} leaves`;
  const card = element(
    "div",
    `card ${isLeaf ? "leaf" : node.open ? "" : "stacked"}`,
    node.outcome && element("div", "outcome", element("span", "", node.outcome), node.takesMissing && element("span", "badge", "?")),
    element("div", "line", element("span", "", `#${number}`), element("span", "", node.rows)),
    element("div", headline.length > 12 ? "headline long" : "headline", headline),
    node.bar && makeBar(node),
    note && element("div", "note", note),
  );
  card.dataset.number = number;
  card.style.setProperty("--colour", node.colour);
  card.tabIndex = 0;
  card.onpointerenter = card.onfocus = () => showTip(node, card);
  card.onpointerleave = card.onblur = hideTip;
  if (node.split) {
    card.setAttribute("role", "button");
    card.setAttribute("aria-expanded", node.open);
    card.onclick = () => drag.moved || toggle(node);
    card.onkeydown = (event) => {
      if (event.key !== "Enter" && event.key !== " ") return;
      event.preventDefault();
      toggle(node);
      stage.cards.get(node)?.focus();
    };
  }
  return card;
}

/** Fold or unfold a node, which stays where it is unless its children would be out of view. */
function toggle(node) {
  const before = node.x;
  node.open = !node.open;
  hideTip();
  stage.arrange();
  stage.pan((before - node.x) * stage.view.scale, 0);
  stage.reveal(node.open ? [nodes[node.position + 1], nodes[node.right]] : []);
}

function figureLines(node) {
  return (node.tooltip ?? []).map(([name, value, colour]) =>
    element("div", "figure", element("span", "", colour && swatch(colour), name), element("span", "", value)),
  );
}

function showTip(node, card) {
  const tip = byId("tip");
  const title = [`Node ${numberOf(node)}`, node.rows].filter(Boolean).join(" · ");
  const answer = node.answer && element("div", "figure", element("span", "", "answer"), element("b", "", node.answer));
  tip.replaceChildren(element("div", "", element("b", "", title), answer, ...figureLines(node)), element("div", "rule", ruleOf(node)));
  tip.hidden = false;
  tip.style.left = tip.style.top = 0;
  const [box, size] = [card.getBoundingClientRect(), tip.getBoundingClientRect()];
  const left = box.right + 10 + size.width < innerWidth ? box.right + 10 : box.left - 10 - size.width;
  tip.style.left = `${Math.max(4, left)}px`;
  tip.style.top = `${Math.max(4, Math.min(box.top, innerHeight - size.height - 4))}px`;
}

function hideTip() {
  byId("tip").hidden = true;
}

function unfoldWhere(isOpen) {
  for (const node of nodes) node.open = Boolean(node.split) && isOpen(node);
  stage.arrange();
  stage.fit();
}

/** Unfold the largest nodes, as many as stay readable in the window. */
function unfoldToFit() {
  const columnsInView = Math.max(4, stage.box.clientWidth / (0.76 * STEP.x));
  const rowsInView = Math.max(3, stage.box.clientHeight / (0.72 * STEP.y));
  const largest = nodes.filter((node) => node.split && node.depth + 2 <= rowsInView);
  largest.sort((a, b) => (b.share ?? 0) - (a.share ?? 0) || a.depth - b.depth);
  const chosen = new Set(largest.slice(0, Math.floor(columnsInView) - 1));
  unfoldWhere((node) => chosen.has(node));
}

function makeField(column) {
  const isList = column.kind === "category" || column.kind === "boolean";
  const field = element(isList ? "select" : "input", "");
  if (isList) {
    field.add(new Option(column.kind === "category" ? "(missing or unseen)" : "(missing)", ""));
    column.levels.forEach((level, code) => field.add(new Option(level, code)));
  } else {
    field.placeholder = column.kind === "date" ? "YYYY-MM-DD HH:MM" : "(missing)";
  }
  field.oninput = followRow;
  byId("fields").append(element("label", "", column.name, column.timeZone && ` (${column.timeZone})`, field));
  return field;
}

function followRow() {
  const row = [];
  let problem = null;
  columns.forEach((column, k) => {
    fields[k].removeAttribute("aria-invalid");
    try {
      row[column.feature] = readValue(column, fields[k].value);
    } catch (error) {
      fields[k].setAttribute("aria-invalid", true);
      problem ??= `${column.name}: ${error.message}.`;
    }
  });
  if (problem) showPath([], problem);
  else showPath(route(nodes, row).map((position) => nodes[position]));
}

function showPath(path, message = "Fill in a row to see its path. An empty field is a missing value.") {
  const end = path.at(-1);
  byId("result").replaceChildren(...(end ? resultAt(end) : [message]));
  stage.path = new Set(path);
  // Among many unfolded nodes, a path would run far outside the window.
  if (end && stage.shown.length > 32) for (const node of nodes) node.open = false;
  for (const node of path.slice(0, -1)) node.open = true;
  stage.arrange();
  if (end) refit();
  else stage.draw();
}

/** Show the whole tree or, if that would make a row's path hard to read, the path. */
function refit() {
  stage.fit();
  if (stage.path.size && stage.view.scale < 0.7) stage.fit([...stage.path], 0.5);
}

function resultAt(end) {
  if (end.leaves > 1) return [`Node ${numberOf(end)}. The path goes on among ${count(end.leaves)} leaves that this page leaves out.`];
  const caveat = inForest ? " This is one tree's answer; the forest averages all its trees." : "";
  return [element("strong", "", end.answer), `Leaf ${numberOf(end)}: ${ruleOf(end)}.${caveat}`];
}

const drag = { moved: false };
stage.box.onpointerdown = ({ clientX, clientY }) => Object.assign(drag, { x: clientX, y: clientY, moved: false });
stage.box.onpointermove = ({ clientX, clientY, buttons, pointerId }) => {
  const [dx, dy] = [clientX - drag.x, clientY - drag.y];
  if (buttons !== 1 || !(drag.moved || Math.hypot(dx, dy) > 4)) return;
  stage.box.setPointerCapture(pointerId);
  Object.assign(drag, { x: clientX, y: clientY, moved: true });
  stage.pan(dx, dy);
};
stage.box.onwheel = (event) => {
  // In a notebook the plain wheel scrolls the notebook. A pinch arrives as the wheel with Ctrl.
  if (window.parent !== window && !event.ctrlKey && !event.metaKey) return;
  event.preventDefault();
  hideTip();
  const box = stage.box.getBoundingClientRect();
  stage.zoom(Math.exp(-Math.max(-50, Math.min(50, event.deltaY)) / 200), event.clientX - box.left, event.clientY - box.top);
};
byId("fold-all").onclick = () => unfoldWhere((node) => node.depth === 0);
byId("unfold-all").onclick = () => unfoldWhere(() => true);
byId("zoom-in").onclick = () => stage.zoom(1.5);
byId("zoom-out").onclick = () => stage.zoom(1 / 1.5);
byId("fit").onclick = () => stage.fit();
byId("toggle-row").onclick = ({ target }) => {
  byId("row").hidden = !byId("row").hidden;
  target.setAttribute("aria-expanded", !byId("row").hidden);
  if (byId("row").hidden) showPath([]);
};
byId("clear").onclick = () => {
  for (const field of fields) {
    field.value = "";
    field.removeAttribute("aria-invalid");
  }
  showPath([]);
  stage.fit();
};

nodes.forEach((node, position) => Object.assign(node, { position, depth: position && nodes[node.parent].depth + 1 }));
const fields = columns.map(makeField);
const legendKey = ([colour, label]) => (colour ? element("span", "", swatch(colour), label) : element("b", "", label));
byId("legend").append(...[["", legend[0]], ...legend[1]].map(legendKey));
const hints = ["click a split to fold it", `drag to move, ${window.parent === window ? "" : "Ctrl + "}wheel to zoom`];
byId("remarks").append(...[...remarks, ...hints].map((remark) => element("span", "", remark)));
unfoldToFit();
showPath([]);
// A notebook may lay out its frame only after the page has loaded.
let hadRoom = stage.box.clientWidth > 0;
new ResizeObserver(() => {
  if (hadRoom) refit();
  else unfoldToFit();
  hadRoom ||= stage.box.clientWidth > 0;
}).observe(stage.box);
