// The leaves as a sortable table. A line selects its leaf, and the leaves below the selected node are marked.

import { button, count, element, refill, scrollWithin } from "../dom.js";
import { nearestAbove } from "../nodes.js";
import { figureText, rowSets, shortName } from "./figures.js";

export class LeafTable {
  constructor(builder) {
    this.builder = builder;
    this.order = { name: null, sign: 1 };
    this.lines = new Map();
    this.summary = element("summary");
    this.scroller = element("div.scroller");
    this.root = element("details.leaves", { ontoggle: () => this.sort() }, this.summary, this.scroller);
  }

  draw() {
    const { state } = this.builder;
    this.summary.textContent = `Leaf table (${count(state.result.leaves)})`;
    if (!this.root.open) return;
    const sets = rowSets(state);
    const columns = [
      { name: "leaf", value: ({ number }) => Number(number), text: ({ number }) => button(`#${number}`, null, { name: `leaf ${number}` }) },
      { name: "answer", value: ({ answer }) => (Number.isNaN(Number(answer)) ? answer : Number(answer)), text: ({ answer, fixed }) => (fixed ? [`${answer} `, element("span.tag", "set by hand")] : answer) },
      ...state.figures.flatMap((figure, k) =>
        sets.map(([key, title]) => ({ name: `${figure.name}, ${title}`, title, key, value: (leaf) => leaf[key][k], text: (leaf) => figureText(leaf[key][k], figure) })),
      ),
      { name: "rule", value: ({ rule }) => rule },
    ];
    const leaves = Object.entries(state.nodes).filter(([, { isLeaf }]) => isLeaf).map(([number, leaf]) => ({ ...leaf, number }));
    const sorted = columns.find(({ name }) => name === this.order.name) ?? columns[0];
    leaves.sort((a, b) => compareCells(sorted.value(a), sorted.value(b), this.order.sign));
    const heading = (column) => {
      const ariaSort = column === sorted ? (this.order.sign > 0 ? "ascending" : "descending") : null;
      const order = { name: column.name, sign: column === sorted ? -this.order.sign : column.key ? -1 : 1 };
      const control = button(column.title ?? column.name, () => this.sort(order), { name: column.name, ariaLabel: `Sort by ${column.name}` });
      return element(column.key ? "th.numeric" : "th", { ariaSort }, control);
    };
    const cell = (leaf, { name, key, value, text = value }) => element(key ? `td.numeric.${key}` : `td.${name}-cell`, text(leaf));
    const line = (leaf) => element("tr", { onclick: () => this.builder.select(leaf.number) }, columns.map((column) => cell(leaf, column)));
    this.lines = new Map(leaves.map((leaf) => [leaf.number, line(leaf)]));
    const groups = state.figures.map((figure) => element("th.numeric", { colSpan: sets.length }, shortName(figure, state)));
    const head = element("thead", element("tr", element("td", { colSpan: 2 }), groups, element("td")), element("tr", columns.map(heading)));
    refill(this.scroller, element("table", head, element("tbody", [...this.lines.values()])));
  }

  sort(order = this.order) {
    this.order = order;
    this.draw();
    this.mark();
  }

  mark() {
    const { selected } = this.builder;
    if (!this.root.open) return;
    for (const [number, line] of this.lines) {
      line.ariaCurrent = number === selected;
      line.classList.toggle("below", selected !== "1" && nearestAbove(number, (above) => above === selected) === selected);
    }
    scrollWithin(this.scroller, this.lines.get(selected), this.scroller.querySelector("thead")?.offsetHeight);
  }
}

/** Unknown figures come last in either order. */
function compareCells(a, b, sign) {
  return a === null || b === null ? (a === null) - (b === null) : sign * ((a > b) - (a < b));
}
