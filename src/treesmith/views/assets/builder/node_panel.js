// The selected node: its rule, what can be done to it, and every column's best split there.

import { button, choice, count, element, refill, scrollWithin } from "../dom.js";
import { ruleOf } from "../nodes.js";
import { numberText } from "./figures.js";
import { meterOf } from "./score_bar.js";
import { SplitEditor } from "./split_editor.js";

const SEARCHES = [["auto", "as in fit"], ["greedy", "greedy"], ["refine", "refined"], ["optimal", "optimal"]];

export class NodePanel {
  constructor(builder) {
    this.builder = builder;
    this.head = element("div.node-head");
    this.ranking = element("div.ranking", { role: "listbox", ariaLabel: "Each column's best split", onkeydown: (event) => this.step(event) });
    this.editor = new SplitEditor(builder);
    this.levels = choice([1, 2, 3, 4, 5, 6].map((k) => [k, k === 1 ? "1 level" : `${k} levels`]), 2, { name: "levels", ariaLabel: "Levels to grow" });
    this.search = choice(SEARCHES, "auto", { name: "search", ariaLabel: "Search" });
    const titles = element("div.ranking-titles.muted", element("span", "Each column's best split"), element("span", "gain"));
    this.root = element("aside.node", { ariaLabel: "Selected node" }, this.head, titles, this.ranking, this.editor.root);
  }

  async draw(takesFocus) {
    const node = this.builder.selected;
    const asked = (this.asked = { node });
    this.drawHead();
    if (node !== this.rankedNode) this.feature = undefined;
    this.root.classList.add("stale");
    const { splits = [] } = await this.builder.ask({ op: "splits", node });
    if (this.asked !== asked) return;
    this.rankedNode = node;
    this.splits = splits;
    this.drawRanking();
    const wanted = splits.find(({ current }) => current) ?? splits.find(({ feature }) => feature === this.feature);
    await this.choose(wanted ?? splits[0], takesFocus);
    if (this.asked === asked) this.root.classList.remove("stale");
  }

  drawHead() {
    const { builder } = this;
    const { state, selected: node } = builder;
    const record = state.nodes[node];
    const shown = builder.view.byNumber.get(node);
    const edit = (op, settings) => builder.edit({ op, node, ...settings });
    const grow = () => edit("grow", { levels: Number(this.levels.value), search: this.search.value });
    refill(
      this.head,
      element(
        "div.controls",
        element("h2", `${record.isLeaf ? "Leaf" : "Node"} ${node}`),
        element("span.spacer"),
        !record.isLeaf && button("Collapse", () => edit("collapse"), { name: "collapse", title: "Make this node a leaf" }),
        button(record.locked ? "Locked" : "Lock", () => edit("lock", { locked: !record.locked }), { name: "lock", ariaPressed: record.locked, title: "Keep this node as it is" }),
      ),
      element("div.rule.muted", (shown ? ruleOf(shown) : [record.rule, `Not drawn: it is below node ${builder.drawn}.`]).map((line) => element("div", line))),
      record.isLeaf && this.answerControls(record, (answer, isNew) => edit("answer", { answer, new: isNew })),
      record.isLeaf && shown?.answerScores && element("div.scores.muted", shown.answerScores.map((line) => line.join(": ")).join(" · ")),
      element("div.controls", button(record.isLeaf ? "Grow" : "Grow again", grow, { name: "grow" }), this.levels, this.search),
    );
  }

  answerControls({ answer, fixed }, setAnswer) {
    const { answers } = this.builder.state;
    const field = element("input", { name: "typed answer", ariaLabel: answers ? "New action" : "Answer", required: true });
    const form = element("form.controls", element("span", "Answer"));
    form.onsubmit = (event) => {
      event.preventDefault();
      setAnswer(field.value.trim(), answers?.includes(field.value.trim()) === false);
    };
    const typed = [field, element("button", { name: "set answer" }, "Set")];
    if (!answers) {
      field.placeholder = answer;
      form.append(...typed, fixed ? button("Automatic", () => setAnswer(null), { name: "release" }) : "");
      return form;
    }
    const options = [["data", fixed ? "automatic" : `${answer} (automatic)`], ...answers.map((name, k) => [k, name]), ["new", "a new action…"]];
    const list = choice(options, fixed ? answers.indexOf(answer) : "data", { name: "answer", ariaLabel: "Answer" });
    list.onchange = () => {
      if (list.value !== "new") return setAnswer(answers[list.value] ?? null);
      form.append(...typed);
      field.focus();
    };
    form.append(list);
    return form;
  }

  drawRanking() {
    const best = Math.max(...this.splits.map(({ gain }) => gain ?? 0));
    const line = (entry) =>
      element(
        "button",
        { type: "button", role: "option", name: `column ${entry.feature} ${entry.current}`, onclick: () => this.choose(entry), ondblclick: () => this.editor.apply() },
        { title: `${entry.condition}\n${count(entry.rowsLeft ?? 0)} rows left, ${count(entry.rowsRight ?? 0)} right` },
        element("b.name", entry.name),
        element("span.condition", outcomeOf(entry)),
        entry.current && element("span.tag", "in use"),
        meterOf(best > 0 ? Math.max(entry.gain ?? 0, 0) / best : 0),
        element("span.numeric", numberText(entry.gain, 3)),
      );
    this.lines = this.splits.map(line);
    const isOutOfOrder = this.splits.some(({ gain }, k) => k > 0 && gain > this.splits[k - 1].gain);
    const note = isOutOfOrder ? "A split ranks below its gain where many categories or terms could fit noise." : "";
    refill(this.ranking, this.lines, element("p.muted", this.lines.length ? note : "No column can split these rows."));
  }

  choose(entry, takesFocus) {
    this.feature = entry?.feature;
    this.chosen = this.splits.indexOf(entry);
    this.lines.forEach((line, k) => Object.assign(line, { ariaSelected: k === this.chosen, tabIndex: k === this.chosen ? 0 : -1 }));
    const line = this.lines[this.chosen];
    scrollWithin(this.ranking, line);
    if (takesFocus) (line ?? this.head.querySelector("button")).focus();
    return this.editor.open(this.rankedNode, entry);
  }

  step(event) {
    const next = { ArrowDown: this.chosen + 1, ArrowUp: this.chosen - 1, Home: 0, End: this.splits.length - 1 }[event.key];
    if (next === undefined && event.key !== "Enter") return;
    event.preventDefault();
    if (event.key === "Enter") this.editor.apply();
    else if (this.splits[next]) this.choose(this.splits[next], true);
  }
}

function outcomeOf({ name, condition }) {
  return condition.startsWith(name) ? condition.slice(name.length).replace(/^ <=/, " ≤") : condition;
}
