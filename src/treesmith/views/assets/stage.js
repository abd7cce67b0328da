// The part of the page that shows the tree. Only the cards in view exist as elements, and when they are too
// small to read they are plain blocks on the canvas, so the work follows the window's size and not the tree's.

import { clamp, element } from "./dom.js";

export const SMALLEST_CARD_SCALE = 0.3;
export const COMFORTABLE_SCALE = 0.85;
const GAP = { x: 12, y: 50 };
const LABEL = { letterWidth: 8.5, lineHeight: 16 };

export class Stage {
  constructor(makeCard) {
    this.makeCard = makeCard;
    this.canvas = element("canvas");
    this.layer = element("div.cards");
    this.box = element("div.stage", { tabIndex: 0, role: "group" }, this.canvas, this.layer);
    this.cards = new Map();
    this.path = new Set();
    this.view = { x: 0, y: 0, scale: 1 };
    this.isFitted = true; // until the user pans or zooms
  }

  /** Take a tree, and leave room above each depth for its longest label, so that none is cut short. */
  setNodes(nodes, cardSize) {
    this.nodes = nodes;
    this.card = cardSize;
    this.columnWidth = cardSize.width + GAP.x;
    const lines = [];
    for (const { depth, outcome = "" } of nodes) {
      lines[depth] = Math.max(lines[depth] ?? 1, Math.ceil(((outcome.length + 3) * LABEL.letterWidth) / cardSize.width));
    }
    for (const node of nodes) {
      node.y = node.parent ? node.parent.y + cardSize.height + GAP.y + LABEL.lineHeight * lines[node.depth] : 0;
    }
  }

  /** Place the nodes that no fold hides: each end in a column of its own, each split midway above its children. */
  arrange() {
    this.shown = [];
    let columns = 0;
    for (const stack = [this.nodes[0]]; stack.length; ) {
      const node = stack.pop();
      this.shown.push(node);
      if (node.open) stack.push(node.children[1], node.children[0]);
      else node.x = this.columnWidth * (columns++ + 0.5);
    }
    this.size = { width: this.columnWidth * columns, height: 0 };
    for (const node of [...this.shown].reverse()) {
      if (node.open) node.x = (node.children[0].x + node.children[1].x) / 2;
      this.size.height = Math.max(this.size.height, node.y + this.card.height);
    }
    const focusedNumber = this.focused()?.number;
    this.cards.clear();
    this.layer.replaceChildren();
    this.layer.classList.toggle("has-path", this.path.size > 0);
    if (focusedNumber === undefined) return;
    const again = this.shown.find((node) => node.number === focusedNumber);
    (again ? this.cardOf(again) : this.box).focus({ preventScroll: true });
  }

  /** The node whose card has the keyboard's focus. */
  focused() {
    const active = this.box.getRootNode().activeElement;
    return [...this.cards].find(([, card]) => card.contains(active))?.[0];
  }

  focus(node) {
    if (this.view.scale < SMALLEST_CARD_SCALE) this.zoom(COMFORTABLE_SCALE / this.view.scale);
    this.reveal([node]);
    this.cardOf(node).focus({ preventScroll: true });
  }

  /** A wide tree seen from afar is stretched to the window's height, or it would be a flat line. */
  verticalScale(scale = this.view.scale) {
    return Math.max(scale, Math.min(SMALLEST_CARD_SCALE, (this.box.clientHeight - 40) / this.size.height));
  }

  /** Where the middle of a card's top edge is on the stage. */
  placeOf(node) {
    return { x: this.view.x + node.x * this.view.scale, y: this.view.y + node.y * this.verticalScale() };
  }

  /** Pan so that a node is at a place that `placeOf` gave. */
  putAt(node, place) {
    const now = this.placeOf(node);
    this.pan(place.x - now.x, place.y - now.y);
  }

  /** Bring some nodes into view, or as many around `centre` as `smallestScale` allows. */
  fit(nodes = this.shown, smallestScale = 0, centre = nodes.at(-1)) {
    const bounds = { left: Infinity, right: 0, bottom: 0 };
    for (const { x, y } of nodes) {
      bounds.left = Math.min(bounds.left, x - this.columnWidth / 2);
      bounds.right = Math.max(bounds.right, x + this.columnWidth / 2);
      bounds.bottom = Math.max(bounds.bottom, y + this.card.height);
    }
    const { clientWidth: width, clientHeight: height } = this.box;
    const across = (width - 24) / (bounds.right - bounds.left);
    const scale = Math.max(Math.min(1.1, across, (height - 40) / bounds.bottom), smallestScale, 1e-5);
    const half = (width - 24) / scale / 2;
    const middle = scale > across ? clamp(centre.x, bounds.left + half, bounds.right - half) : (bounds.left + bounds.right) / 2;
    const top = Math.min(20, height - 20 - (centre.y + this.card.height) * this.verticalScale(scale));
    this.view = { x: width / 2 - middle * scale, y: top, scale };
    this.isFitted = true;
    this.draw();
  }

  /** Pan just far enough to show each node in turn, with its label. */
  reveal(nodes) {
    const { view, box } = this;
    const [half, down] = [(this.columnWidth / 2) * view.scale, this.verticalScale()];
    for (const node of nodes) {
      const { x, y } = this.placeOf(node);
      const above = node.parent ? node.y - node.parent.y - this.card.height : 8;
      view.x += clamp(x, half, box.clientWidth - half) - x;
      view.y += Math.min(Math.max(y, above * down), box.clientHeight - (this.card.height + 16) * down) - y;
    }
    this.draw();
  }

  pan(dx, dy) {
    this.view.x += dx;
    this.view.y += dy;
    this.isFitted = false;
    this.draw();
  }

  /** Zoom about a point of the stage; by default its centre, or the tree's lowest row if that is higher. */
  zoom(factor, x = this.box.clientWidth / 2, y = this.box.clientHeight / 2) {
    const { view } = this;
    const scale = clamp(view.scale * factor, Math.min(0.2, 200 / this.size.width, 200 / this.size.height), 3);
    y = Math.min(y, view.y + this.size.height * this.verticalScale());
    const [across, down] = [scale / view.scale, this.verticalScale(scale) / this.verticalScale()];
    this.view = { x: x - (x - view.x) * across, y: y - (y - view.y) * down, scale };
    this.isFitted = false;
    this.draw();
  }

  draw() {
    const { x, y, scale } = this.view;
    const { clientWidth: width, clientHeight: height } = this.box;
    [this.canvas.width, this.canvas.height] = [width * devicePixelRatio, height * devicePixelRatio];
    const context = this.canvas.getContext("2d");
    context.scale(devicePixelRatio, devicePixelRatio);
    const down = this.verticalScale();
    const [cardWidth, cardHeight] = [this.card.width * scale, this.card.height * down];
    const readable = scale >= SMALLEST_CARD_SCALE;
    const wanted = new Set();
    const focused = this.focused();
    for (const node of this.shown) {
      const parent = node.parent ?? node;
      const [centre, top, fromX, fromY] = [x + node.x * scale, y + node.y * down, x + parent.x * scale, y + parent.y * down];
      if (top < -cardHeight || fromY > height) continue;
      if (Math.max(centre, fromX) < -cardWidth || Math.min(centre, fromX) > width + cardWidth) continue;
      if (node.parent) this.drawEdge(context, node, [fromX, fromY + cardHeight], [centre, top], down);
      if (!readable) {
        context.fillStyle = node.open ? "#c9d0d9" : node.colour;
        context.fillRect(centre - cardWidth / 2, top, Math.max(cardWidth, 1), cardHeight);
      } else if (centre > -cardWidth && centre < width + cardWidth) wanted.add(node);
    }
    // Removing the focused card would take the keyboard away from the stage.
    if (focused && readable) wanted.add(focused);
    else if (focused) this.box.focus({ preventScroll: true });
    this.showCards(wanted);
    this.layer.style.transform = `translate(${x}px, ${y}px) scale(${scale})`;
  }

  /** An edge goes down, across and down again. Sister edges leave side by side. */
  drawEdge(context, node, [parentX, parentY], [x, y], scale) {
    const thickness = ({ share }) => scale * (share === undefined ? 3 : 26 * share);
    const aside = Math.max(0, thickness(node.parent) - thickness(node)) / 2;
    const [start, lane] = [parentX + Math.sign(x - parentX) * aside, parentY + 22 * scale];
    const radius = Math.min(20 * scale, Math.abs(x - start) / 2);
    const onPath = this.path.has(node);
    context.strokeStyle = onPath ? "#1d2733" : node.colour + (this.path.size ? "40" : "99");
    context.lineWidth = Math.max(thickness(node), onPath ? 3 : 1);
    context.beginPath();
    context.moveTo(start, parentY);
    context.arcTo(start, lane, x, lane, radius);
    context.arcTo(x, lane, x, y, radius);
    context.lineTo(x, y);
    context.stroke();
  }

  showCards(wanted) {
    for (const [node, card] of this.cards) {
      if (wanted.has(node)) continue;
      this.cards.delete(node);
      card.remove();
    }
    for (const node of wanted) this.cardOf(node);
  }

  cardOf(node) {
    if (!this.cards.has(node)) {
      const card = this.makeCard(node);
      const box = { left: node.x - this.card.width / 2, top: node.y, ...this.card };
      for (const [name, pixels] of Object.entries(box)) card.style[name] = `${pixels}px`;
      card.classList.toggle("on-path", this.path.has(node));
      this.cards.set(node, this.layer.appendChild(card));
    }
    return this.cards.get(node);
  }
}
