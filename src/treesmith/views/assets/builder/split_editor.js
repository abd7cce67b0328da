// A split before it is made: its cut or its categories, the side of missing values, and both sides' figures.

import { button, choice, count, element, refill } from "../dom.js";
import { categoryPicker } from "./category_picker.js";
import { CutChart, cutText } from "./cut_chart.js";
import { figureTable, numberText } from "./figures.js";

export class SplitEditor {
  constructor(builder) {
    this.builder = builder;
    this.controls = element("div.split-controls");
    this.sides = element("div.sides");
    this.verdict = element("span.verdict", { role: "status" });
    this.applyButton = button("Split", () => this.apply(), { className: "primary", name: "apply" });
    this.root = element("section.editor", this.controls, this.sides, element("div.controls.apply", this.verdict, this.applyButton));
  }

  /** Start from an entry of the ranking. */
  open(node, entry) {
    this.root.hidden = !entry;
    this.node = node;
    if (!entry) return undefined;
    this.applyButton.textContent = this.builder.state.nodes[node].isLeaf ? "Split" : "Change the split";
    return this.load(entry.feature, entry.split);
  }

  /** The gain of each cut depends on the side of missing values, so a change of side loads the column again. */
  load(feature, split) {
    const request = (this.request = { op: "column", node: this.node, feature, missing: split.missing });
    const show = ({ column }) => {
      if (this.request !== request) return undefined;
      this.column = column && { ...this.builder.state.columns[feature], ...column };
      this.split = split;
      this.drawControls();
      return this.preview();
    };
    return (this.loading = (feature === null ? Promise.resolve({}) : this.builder.ask(request)).then(show));
  }

  drawControls() {
    const { column } = this;
    this.chart = this.field = null;
    if (!column) return refill(this.controls);
    const change = (settings) => this.change(settings);
    const missing = choice([["left", "left"], ["right", "right"]], this.split.missing ?? "left", { name: "missing" });
    missing.onchange = () => this.load(column.feature, { ...this.split, missing: missing.value });
    const missingLabel = element("label", `Missing (${count(column.missing.rows)}) go `, missing);
    if (column.categories) return refill(this.controls, categoryPicker(column, this.split.categories, (categories) => change({ categories })), missingLabel);
    this.chart = new CutChart(column, (threshold) => change({ threshold }), () => this.apply());
    this.field = element(`input.cut.${column.kind}`, { name: "cut", ariaLabel: "Cut", onchange: () => this.readField() });
    this.field.addEventListener("keydown", ({ key }) => key === "Enter" && !this.isFieldEdited() && this.apply());
    const round = button("Round", () => change({ snap: true }), { name: "round", title: "Snap the cut to a round number" });
    refill(this.controls, this.chart.root, element("div.controls", element("label", "≤ ", this.field), round, element("span.spacer"), missingLabel));
    this.showCut();
  }

  isFieldEdited() {
    return this.field.value !== this.shownCut;
  }

  /** Python reads dates, and words the error for anything that is no number. No cut at all parts off missing values. */
  readField() {
    const text = this.field.value.trim();
    const isNumber = this.column.kind !== "date" && Number.isFinite(Number(text));
    this.shownCut = this.field.value;
    if (text === "") this.load(this.column.feature, { ...this.split, threshold: null, missing: "right" });
    else this.change({ threshold: isNumber ? Number(text) : text });
  }

  showCut() {
    const { threshold } = this.split;
    if (!this.chart || typeof threshold === "string") return;
    this.chart.setCut(threshold);
    this.shownCut = threshold === null ? "" : cutText(threshold, this.column);
    if (this.field.value !== this.shownCut) this.field.value = this.shownCut; // setting it moves the caret
    this.field.placeholder = threshold === null ? "any value" : "";
  }

  change(settings) {
    this.split = { ...this.split, snap: undefined, ...settings };
    this.showCut();
    this.preview();
  }

  /** One request is under way at a time, so a fast drag skips the cuts that it has already left. */
  preview() {
    const run = async () => {
      let asked, reply;
      while (asked !== this.split) {
        asked = this.split;
        reply = await this.builder.send({ op: "preview", node: this.node, split: asked });
        this.showPreview(reply);
      }
      this.previewing = null;
      this.split = reply.preview?.split ?? this.split;
      if (this.field && !this.isFieldEdited()) this.showCut();
    };
    return (this.previewing ??= run());
  }

  showPreview({ preview, error }) {
    this.applyButton.ariaDisabled = !preview;
    if (this.field) this.field.ariaInvalid = !preview;
    this.sides.classList.toggle("outdated", !preview);
    if (!preview) return refill(this.verdict, element("span.bad", error));
    const { state } = this.builder;
    const colSpan = preview.left.heldOut ? 2 : 1;
    const heading = element("tr.answers", element("td"), ["left", "right"].map((side) => element("th", { colSpan, title: preview[side].answer }, `${side} → `, element("b", preview[side].answer))));
    refill(this.sides, figureTable(state, [preview.left, preview.right], heading));
    const gain = element("div", element("b", `Gain ${numberText(preview.gain, 3)}`), ` for ${preview.condition}`);
    refill(this.verdict, preview.note && element("div.bad", preview.note), gain);
  }

  async apply() {
    const { node } = this;
    await this.loading;
    await this.previewing;
    if (node === this.node && this.applyButton.ariaDisabled !== "true") this.builder.edit({ op: "split", node, split: this.split });
  }
}
