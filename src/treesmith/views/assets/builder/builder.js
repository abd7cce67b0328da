// The builder: its parts, the state that Python last sent, and the selected node. builder/protocol.py has the requests.

import { button, element, mount, refill } from "../dom.js";
import { nearestAbove } from "../nodes.js";
import treeStyle from "../tree.css" with { type: "text" };
import { TreeView } from "../tree_view.js";
import builderStyle from "./builder.css" with { type: "text" };
import { builderCard, builderCardSize } from "./figures.js";
import { LeafTable } from "./leaf_table.js";
import { NodePanel } from "./node_panel.js";
import { ScoreBar } from "./score_bar.js";
import { Toolbar } from "./toolbar.js";

export class Builder {
  /** `send(request)` gives a promise of Python's reply. */
  constructor(host, send, isEmbedded) {
    this.send = send;
    this.selected = "1";
    this.lastEdit = Promise.resolve();
    this.view = new TreeView({
      makeCard: (node) => builderCard(node, this.state, () => this.view.toggle(node)),
      onPick: (node, byKeyboard) => this.select(node.number, byKeyboard),
      isEmbedded,
      hint: "click or Enter selects · Space folds",
    });
    this.toolbar = new Toolbar(this);
    this.scoreBar = new ScoreBar(this);
    this.leafTable = new LeafTable(this);
    this.panel = new NodePanel(this);
    this.message = element("div.message", { role: "alert" });
    this.view.root.append(this.message);
    const workspace = element("div.workspace", this.view.header, this.view.root, this.leafTable.root);
    this.root = element("div.app.builder", this.toolbar.root, this.scoreBar.root, element("main", workspace, this.panel.root));
    this.root.tabIndex = -1;
    this.root.onkeydown = (event) => this.shortcut(event);
    mount(host, [treeStyle, builderStyle], this.root);
    this.say("Waiting for Python…");
    this.edit({ op: "state" }).then(() => this.state?.notice && this.say(this.state.notice));
  }

  /** The reply to a request, whose error or warnings are shown. */
  async ask(request) {
    const reply = await this.send(request);
    if (reply.error) this.say(reply.error, true);
    else if (reply.warnings?.length) this.say(reply.warnings.join(" "));
    return reply;
  }

  /** Edits wait for each other, so that each names the revision that the one before it made. */
  edit(request) {
    const run = async () => {
      if (this.state) this.say("");
      this.root.ariaBusy = true;
      const reply = await this.ask({ ...request, revision: this.state?.revision });
      this.root.ariaBusy = false;
      if (reply.state) this.show(reply.state);
      else if (reply.error && this.state) this.resetControls();
      return reply;
    };
    return (this.lastEdit = this.lastEdit.then(run, run));
  }

  show(state) {
    if (!this.state) this.say("");
    const hadFocus = this.root.matches(":focus-within");
    this.state = state;
    this.selected = nearestAbove(this.selected, (number) => number in state.nodes);
    this.view.selected = this.selected;
    for (const part of [this.toolbar, this.scoreBar, this.leafTable]) part.draw();
    this.view.show(state.tree, builderCardSize(state), this.selected);
    this.select(this.selected);
    if (hadFocus && !this.root.matches(":focus-within")) this.root.focus({ preventScroll: true });
  }

  /** After a refused edit, a list or a box would still show the choice that was refused. */
  resetControls() {
    this.toolbar.draw();
    this.panel.drawHead();
  }

  /** The selected node or, if the tree is too large to be drawn down to it, the card that stands for it. */
  get drawn() {
    return nearestAbove(this.selected, (number) => this.view.byNumber.has(number));
  }

  select(number, movesFocus = false) {
    this.selected = number;
    this.view.select(this.drawn);
    this.leafTable.mark();
    this.panel.draw(movesFocus);
  }

  say(text, isError = false) {
    this.message.classList.toggle("error", isError);
    refill(this.message, text && [element("span", text), button("×", () => this.say(""), { ariaLabel: "Dismiss" })]);
  }

  shortcut(event) {
    const key = event.key.toLowerCase();
    const isTyping = event.target.matches("textarea, input:not([type=checkbox])");
    if (key === "escape" && this.panel.root.contains(event.target)) {
      this.view.select(this.drawn);
      this.view.stage.focus(this.view.byNumber.get(this.drawn));
    }
    if (!(event.ctrlKey || event.metaKey) || isTyping || (key !== "z" && key !== "y")) return;
    event.preventDefault();
    const op = key === "y" || event.shiftKey ? "redo" : "undo";
    if (this.state[op]) this.edit({ op });
  }
}
