// A column's categories in two lists, one for each side of the split. A click moves a category across.

import { count, element, refill } from "../dom.js";
import { meanFormat } from "./cut_chart.js";

const MAX_LISTED = 200; // on each side; the filter finds the others

export function categoryPicker({ categories, meanName }, leftCodes, onChange) {
  const left = new Set(leftCodes);
  const format = meanFormat(categories.map(({ mean }) => mean));
  const byMean = categories.toSorted((a, b) => (b.mean ?? -Infinity) - (a.mean ?? -Infinity) || 0);
  const most = categories.reduce((largest, { rows }) => Math.max(largest, rows), 1);
  const lists = [element("div.list"), element("div.list")];
  const filter = categories.length > 12 && element("input", { type: "search", placeholder: "Find a category", ariaLabel: "Find a category", oninput: draw });

  function move(code) {
    if (!left.delete(code)) left.add(code);
    draw();
    root.querySelector(`[name="category ${code}"]`)?.focus();
    onChange([...left]);
  }

  function line({ code, name, rows, mean }) {
    const title = `Move ${name} to the ${left.has(code) ? "right" : "left"}`;
    const properties = { type: "button", name: `category ${code}`, title, onclick: () => move(code), style: `--rows: ${(100 * rows) / most}%` };
    return element("button", properties, element("span.name", name), element("span.muted", count(rows)), element("span.mean", format(mean)));
  }

  function draw() {
    const wanted = byMean.filter(({ name }) => !filter || name.toLowerCase().includes(filter.value.toLowerCase()));
    lists.forEach((list, side) => {
      const members = wanted.filter(({ code }) => left.has(code) === (side === 0));
      refill(list, members.slice(0, MAX_LISTED).map(line), members.length > MAX_LISTED && element("div.muted", `… ${count(members.length - MAX_LISTED)} more`));
    });
  }

  const help = element("div.muted", "Click a category to move it. Rows, and ", element("span.mean", meanName), ":");
  const root = element("div.categories", help, filter, element("b", "left"), element("b", "right"), lists);
  draw();
  return root;
}
