// A tree that can be folded, moved and zoomed, with its legend and controls. The viewer and the builder both show one.

import { MINORITY_MARK, MISSING_MARK, badge, tooltipContent } from "./card.js";
import { button, clamp, element, swatch } from "./dom.js";
import { addGestures } from "./gestures.js";
import { linkNodes } from "./nodes.js";
import { COMFORTABLE_SCALE, SMALLEST_CARD_SCALE, Stage } from "./stage.js";

const SMALL_PRINT = 0.72; // the least scale that is chosen for the user

export class TreeView {
  /** With `onPick(node, byKeyboard)`, a click or Enter picks a node. Without it, they fold a split or show a leaf's rule. */
  constructor({ makeCard, onPick, isEmbedded, hint }) {
    this.onPick = onPick;
    this.hint = `${hint} · drag or arrows move · ${isEmbedded ? "Ctrl + " : ""}wheel or + − zoom`;
    this.stage = new Stage((node) => this.wire(node, makeCard(node)));
    this.stage.box.ariaLabel = "Tree. Tab goes through the nodes, arrows move, and plus and minus zoom.";
    this.byNumber = new Map();
    this.openedForPath = [];
    this.tip = element("div.tip", { role: "tooltip", hidden: true });
    this.legend = element("div.legend");
    this.footer = element("footer");
    this.controls = element(
      "nav",
      button("Fold all", () => this.unfoldWhere((node) => node.depth === 0)),
      button("Unfold all", () => this.unfoldWhere(() => true)),
      button("−", () => this.stage.zoom(1 / 1.5), { ariaLabel: "Zoom out" }),
      button("+", () => this.stage.zoom(1.5), { ariaLabel: "Zoom in" }),
      button("Fit", () => this.stage.fit()),
    );
    this.header = element("header", this.legend, this.controls);
    this.root = element("div.tree", this.stage.box, this.footer, this.tip);
    addGestures(this.stage, isEmbedded, () => this.hideTip());
    this.stage.box.addEventListener("click", ({ target }) => target.closest(".card") || this.hideTip());
    this.root.addEventListener("keydown", ({ key }) => key === "Escape" && this.hideTip());
    new ResizeObserver(() => this.resize()).observe(this.stage.box);
  }

  /** Draw a tree in place of the last. Zoom and folds stay, and so does the node with the number `anchor`. */
  show(tree, cardSize, anchor = "1") {
    const { stage, byNumber: before } = this;
    const place = stage.shown?.includes(before.get(anchor)) && !stage.isFitted && stage.placeOf(before.get(anchor));
    this.nodes = linkNodes(tree.nodes);
    this.byNumber = new Map(this.nodes.map((node) => [node.number, node]));
    for (const node of this.nodes) {
      const old = before.get(node.number);
      node.open = Boolean(node.split) && (old?.split ? old.open : true);
    }
    this.explain(tree);
    stage.setNodes(this.nodes, cardSize);
    this.rearrange();
    if (!this.hasHadRoom) this.resize();
    else if (place && this.byNumber.has(anchor)) stage.putAt(this.byNumber.get(anchor), place);
    else if (stage.isFitted) this.refit(this.byNumber.get(anchor));
    else stage.reveal([this.nodes[0]]);
  }

  explain({ legend: [title, keys], remarks }) {
    const key = ([colour, label]) => (colour ? element("span", swatch(colour), label) : element("b", label));
    this.legend.replaceChildren(...[["", title], ...keys].map(key));
    const marks = [[MISSING_MARK, "takesMissing"], [MINORITY_MARK, "againstMajority"]];
    this.footer.replaceChildren(
      ...marks.filter(([, field]) => this.nodes.some((node) => node[field])).map(([mark]) => element("span", badge(mark), ` ${mark[1]}`)),
      ...remarks.map((remark) => element("span", remark)),
      element("span.hint", this.hint),
    );
  }

  /** A notebook may give its output room only after the tree was drawn. */
  resize() {
    if (!this.nodes || !this.stage.box.clientWidth) return;
    if (!this.hasHadRoom) this.unfoldToFit();
    else if (this.stage.isFitted) this.refit(this.byNumber.get(this.selected));
    else this.stage.draw();
    this.hasHadRoom = true;
  }

  /** Show the whole tree or, if that would make it hard to read, the part around a row's path or around a node. */
  refit(centre) {
    const { stage } = this;
    stage.fit();
    if (stage.path.size && stage.view.scale < COMFORTABLE_SCALE) stage.fit([...stage.path], COMFORTABLE_SCALE);
    else if (stage.shown.includes(centre) && stage.view.scale < SMALL_PRINT) stage.fit(stage.shown, SMALL_PRINT, centre);
  }

  rearrange() {
    this.hideTip();
    this.stage.arrange();
  }

  unfoldWhere(isOpen) {
    for (const node of this.nodes) node.open = Boolean(node.split) && isOpen(node);
    this.openedForPath = [];
    this.rearrange();
    this.stage.fit();
  }

  /** Unfold the largest nodes, as many as stay readable in the window. */
  unfoldToFit() {
    const { box, columnWidth, card } = this.stage;
    const scale = this.onPick ? 0.5 : SMALL_PRINT; // a tree under construction is best seen whole
    const columnsInView = Math.max(3, box.clientWidth / (scale * columnWidth));
    const fitsBelow = ({ depth, children }) => depth < 2 || scale * (children[0].y + card.height) < box.clientHeight;
    const largest = this.nodes.filter((node) => node.split && fitsBelow(node));
    largest.sort((a, b) => (b.share ?? 0) - (a.share ?? 0) || a.depth - b.depth);
    const chosen = new Set(largest.slice(0, Math.floor(columnsInView) - 1));
    this.unfoldWhere((node) => chosen.has(node));
  }

  /** Fold or unfold a node, whose card stays where it is. */
  toggle(node) {
    const place = this.stage.placeOf(node);
    node.open = !node.open;
    this.openedForPath = this.openedForPath.filter((other) => other !== node);
    this.rearrange();
    this.stage.putAt(node, place);
  }

  /** Light the nodes that a row passes. Folds open for it, and close again when it takes another path. */
  showPath(path) {
    const { stage } = this;
    const place = stage.placeOf(this.nodes[0]);
    for (const node of this.openedForPath) node.open = false;
    this.openedForPath = path.slice(0, -1).filter((node) => !node.open);
    for (const node of this.openedForPath) node.open = true;
    stage.path = new Set(path);
    this.rearrange();
    if (stage.isFitted || stage.view.scale < SMALLEST_CARD_SCALE) return this.refit();
    stage.putAt(this.nodes[0], place);
    stage.reveal(path.slice(-1));
  }

  /** Mark a node as selected, unfolding what hides it. */
  select(number) {
    const { stage } = this;
    const node = this.byNumber.get(number);
    this.selected = number;
    if (!stage.shown.includes(node)) {
      for (let above = node.parent; above; above = above.parent) above.open = true;
      this.rearrange();
    }
    for (const [other, card] of stage.cards) card.ariaCurrent = other === node;
    if (this.hasHadRoom) stage.reveal([node]);
  }

  wire(node, card) {
    const act = (event) => {
      if (this.onPick && event.key !== " ") this.onPick(node, Boolean(event.key));
      else if (node.split) this.toggle(node);
      else if (this.tipNode === node && event.pointerType !== "mouse") this.hideTip();
      else this.showTip(node, card);
    };
    card.ariaCurrent = node.number === this.selected;
    if (node.split) card.ariaExpanded = node.open;
    // Not every browser says in a click what kind of pointer made it.
    card.onpointerdown = ({ pointerType }) => (this.pointerType = pointerType);
    card.onclick = () => act({ pointerType: this.pointerType });
    card.onkeydown = (event) => {
      if (event.key !== "Enter" && event.key !== " ") return;
      event.preventDefault();
      act(event);
    };
    if (this.onPick) return card;
    card.onpointerenter = ({ pointerType, buttons }) => pointerType === "mouse" && !buttons && this.showTip(node, card);
    card.onpointerleave = ({ pointerType }) => pointerType === "mouse" && this.hideTip();
    card.onfocus = () => card.matches(":focus-visible") && queueMicrotask(() => this.showTip(node, card));
    card.onblur = () => this.tipNode === node && this.hideTip();
    return card;
  }

  /** Beside the card if there is room, and otherwise above or below it. */
  showTip(node, card) {
    const { tip } = this;
    this.tipNode = node;
    tip.replaceChildren(...tooltipContent(node));
    tip.hidden = false;
    tip.style.left = tip.style.top = 0;
    const [room, box, size] = [this.root, card, tip].map((part) => part.getBoundingClientRect());
    const beside = [box.right + 10, box.left - 10 - size.width].find((x) => x > room.left && x + size.width < room.right);
    const top = beside ? box.top : box.top - size.height - 8 > room.top ? box.top - size.height - 8 : box.bottom + 8;
    tip.style.left = `${clamp((beside ?? box.left) - room.left, 4, room.width - size.width - 4)}px`;
    tip.style.top = `${clamp(top - room.top, 4, room.height - size.height - 4)}px`;
  }

  hideTip() {
    this.tip.hidden = true;
    this.tipNode = null;
  }
}
