// The whole tree's result, beside the constant answer's and the automatic tree's, and the budget that it uses.

import { count, element, refill } from "../dom.js";
import { numberText, shareText } from "./figures.js";

const QUIET_MILLISECONDS = 600; // the automatic tree takes a fit, so it waits for a pause in the edits

export class ScoreBar {
  constructor(builder) {
    this.builder = builder;
    this.root = element("section.score", { ariaLabel: "The whole tree's result" });
  }

  draw() {
    const { state } = this.builder;
    const key = JSON.stringify([state.result.leaves, state.columns]);
    clearTimeout(this.timer);
    if (this.automaticKey === key || state.result.leaves === 1) return this.fill();
    this.automatic = this.automaticKey = undefined;
    this.fill();
    this.timer = setTimeout(async () => {
      const { automatic = null } = await this.builder.send({ op: "automatic" });
      if (this.builder.state !== state) return;
      Object.assign(this, { automatic, automaticKey: key });
      this.fill();
    }, QUIET_MILLISECONDS);
  }

  fill() {
    const { result, budget } = this.builder.state;
    const automatic = result.leaves > 1 ? this.automatic : null;
    const leaves = (number) => `${count(number)} ${number === 1 ? "leaf" : "leaves"}`;
    const lead = (value) => (result.constant === null ? 0 : ((value ?? result.constant) - result.constant) * (result.greaterIsBetter ? 1 : -1));
    const longest = Math.max(Math.abs(lead(result.model)), Math.abs(lead(automatic?.model)));
    const entry = (title, value, remark, meter) => element("div.entry", element("div.muted", title), element("div", element("b", value), " ", remark), meter);
    const against = (value) => {
      if (!lead(value)) return null;
      return element(lead(value) > 0 ? "span.good" : "span.bad", `${numberText(Math.abs(lead(value)), 3)} ${lead(value) > 0 ? "better" : "worse"} than constant`);
    };
    const tree = (title, value, text) => entry(title, text, against(value), meterOf(Math.abs(lead(value)) / (longest || 1), lead(value) < 0));
    const interval = result.interval && ` · 95%: ${result.interval.map((end) => numberText(end)).join(" to ")}`;
    const direction = result.greaterIsBetter === null ? "" : `; ${result.greaterIsBetter ? "higher" : "lower"} is better`;
    refill(
      this.root,
      element("div.entry.measure", element("b", result.measure), element("div.muted", `on ${count(result.rows)} ${result.on} rows${direction}`)),
      entry(["Constant answer", result.constantAnswer].filter(Boolean).join(": "), numberText(result.constant)),
      tree(`This tree, ${leaves(result.leaves)}${interval ?? ""}`, result.model, numberText(result.model)),
      result.leaves > 1 && tree(`Automatic tree, ${leaves(automatic?.leaves ?? result.leaves)}`, automatic?.model, automatic === undefined ? "…" : numberText(automatic?.model)),
      budget.map(({ answers, limit, train, heldOut }) => {
        const used = heldOut ?? train;
        const remark = heldOut === null ? "in training" : `held out, ${shareText(train)} in training`;
        return entry(`Budget of ${shareText(limit)} for ${answers}`, shareText(used), remark, meterOf(used / limit, used > limit));
      }),
      result.note && element("div.muted.remark", result.note),
    );
  }
}

export function meterOf(share, isBad) {
  return element(isBad ? "div.meter.over" : "div.meter", element("div", { style: `width: ${100 * Math.min(share, 1)}%` }));
}
