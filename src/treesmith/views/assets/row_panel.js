// "Try a row": a field for each column that the tree uses, and the leaf that those values reach.

import { ruleLines } from "./card.js";
import { button, count, element } from "./dom.js";
import { readValue, route } from "./row.js";

const INVITATION = "Fill in a row to see its path. An empty field is a missing value.";

export function rowPanel(view, { columns, inForest }) {
  const result = element("div.result", { role: "status" }, INVITATION);
  const fields = columns.map(makeField);
  const labels = columns.map(({ name, timeZone }, k) => element("label", name, timeZone && ` (${timeZone})`, fields[k]));

  function follow() {
    const row = [];
    let problem = null;
    columns.forEach((column, k) => {
      fields[k].ariaInvalid = null;
      try {
        row[column.feature] = readValue(column, fields[k].value);
      } catch (error) {
        fields[k].ariaInvalid = true;
        problem ??= `${column.name}: ${error.message}.`;
      }
    });
    // A half-typed value leaves the last path in place, so that the tree does not jump at each key.
    if (problem) return result.replaceChildren(problem);
    const path = route(view.nodes[0], row);
    result.replaceChildren(...resultAt(path.at(-1), inForest));
    view.showPath(path);
  }

  function clear() {
    for (const field of fields) Object.assign(field, { value: "", ariaInvalid: null });
    result.replaceChildren(INVITATION);
    view.showPath([]);
  }

  return element("aside.row", { hidden: true }, result, element("div.fields", { oninput: follow }, labels, button("Clear", clear)));
}

function makeField({ kind, levels }) {
  if (kind !== "category" && kind !== "boolean") {
    return element("input", { placeholder: kind === "date" ? "YYYY-MM-DD HH:MM" : "(missing)" });
  }
  const missing = new Option(kind === "category" ? "(missing or unseen)" : "(missing)", "");
  return element("select", missing, levels.map((level, code) => new Option(level, code)));
}

function resultAt(end, inForest) {
  if (end.leaves > 1) return [`Node ${end.number}. The path goes on among ${count(end.leaves)} leaves that this page leaves out.`];
  const caveat = inForest ? "This is one tree's answer; the forest averages all its trees." : "";
  return [element("strong", end.answer), element("div.leaf-rule", `Leaf ${end.number}: `, ruleLines(end), caveat)];
}
