// The part of the page that shows the tree. Only the cards in view exist as elements, and when they are too
// small to read they are plain blocks on the canvas, so the work follows the window's size and not the tree's.

const CARD = { width: 132, height: 88 };
const STEP = { x: 142, y: 160 };
const SMALLEST_READABLE_SCALE = 0.3;

/** Users' text enters the page only through here, as text nodes. */
function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children.filter(Boolean));
  return made;
}

class Stage {
  constructor(nodes, makeCard) {
    this.nodes = nodes;
    this.makeCard = makeCard;
    this.box = document.getElementById("stage");
    this.canvas = document.getElementById("edges");
    this.layer = document.getElementById("cards");
    this.cards = new Map();
    this.path = new Set();
    this.view = { x: 0, y: 0, scale: 1 };
  }

  /** Place the nodes that no fold hides: each end in a column of its own, each split midway above its children. */
  arrange() {
    this.shown = [];
    let columns = 0;
    for (const stack = [this.nodes[0]]; stack.length; ) {
      const node = stack.pop();
      this.shown.push(node);
      if (node.open) stack.push(this.nodes[node.right], this.nodes[node.position + 1]);
      else node.x = STEP.x * (columns++ + 0.5);
    }
    this.size = { width: STEP.x * columns, height: 0 };
    for (const node of [...this.shown].reverse()) {
      if (node.open) node.x = (this.nodes[node.position + 1].x + this.nodes[node.right].x) / 2;
      node.y = STEP.y * node.depth;
      this.size.height = Math.max(this.size.height, node.y + CARD.height);
    }
    this.cards.clear();
    this.layer.replaceChildren();
    this.layer.classList.toggle("has-path", this.path.size > 0);
  }

  /** A wide tree seen from afar is stretched to the window's height, or it would be a flat line. */
  verticalScale(scale = this.view.scale) {
    return Math.max(scale, Math.min(SMALLEST_READABLE_SCALE, (this.box.clientHeight - 40) / this.size.height));
  }

  /** Bring some nodes into view, or as many around the last of them as `smallestScale` allows. */
  fit(nodes = this.shown, smallestScale = 0) {
    const bounds = { left: Infinity, right: 0, bottom: 0 };
    for (const { x, y } of nodes) {
      bounds.left = Math.min(bounds.left, x - STEP.x / 2);
      bounds.right = Math.max(bounds.right, x + STEP.x / 2);
      bounds.bottom = Math.max(bounds.bottom, y + CARD.height);
    }
    const { clientWidth: width, clientHeight: height } = this.box;
    const fitting = Math.min(1.15, (width - 24) / (bounds.right - bounds.left), (height - 40) / bounds.bottom);
    const scale = Math.max(fitting, smallestScale, 1e-5);
    const centre = scale > fitting ? nodes.at(-1).x : (bounds.left + bounds.right) / 2;
    const top = Math.min(20, height - 20 - bounds.bottom * this.verticalScale(scale));
    this.view = { x: width / 2 - centre * scale, y: top, scale };
    this.draw();
  }

  /** Pan just far enough to show some nodes. */
  reveal(nodes) {
    for (const node of nodes) {
      const { x, y, scale } = this.view;
      const [left, right] = [x + (node.x - STEP.x / 2) * scale, x + (node.x + STEP.x / 2) * scale];
      const bottom = y + (node.y + CARD.height + 16) * scale;
      this.pan(Math.max(-left, Math.min(0, this.box.clientWidth - right)), Math.min(0, this.box.clientHeight - bottom));
    }
  }

  pan(dx, dy) {
    this.view.x += dx;
    this.view.y += dy;
    this.draw();
  }

  /** Zoom about a point of the stage; by default its centre, or the tree's lowest row if that is higher. */
  zoom(factor, x = this.box.clientWidth / 2, y = this.box.clientHeight / 2) {
    const { view } = this;
    const smallest = Math.min(0.2, 200 / this.size.width, 200 / this.size.height);
    const scale = Math.min(3, Math.max(view.scale * factor, smallest));
    y = Math.min(y, view.y + this.size.height * this.verticalScale());
    const [across, down] = [scale / view.scale, this.verticalScale(scale) / this.verticalScale()];
    this.view = { x: x - (x - view.x) * across, y: y - (y - view.y) * down, scale };
    this.draw();
  }

  draw() {
    const { x, y, scale } = this.view;
    const { clientWidth: width, clientHeight: height } = this.box;
    [this.canvas.width, this.canvas.height] = [width * devicePixelRatio, height * devicePixelRatio];
    const context = this.canvas.getContext("2d");
    context.scale(devicePixelRatio, devicePixelRatio);
    const down = this.verticalScale();
    const [cardWidth, cardHeight, step] = [CARD.width * scale, CARD.height * down, STEP.y * down];
    const readable = scale >= SMALLEST_READABLE_SCALE;
    const wanted = new Set();
    for (const node of this.shown) {
      const parent = this.nodes[node.parent];
      const [centre, top, from] = [x + node.x * scale, y + node.y * down, x + (parent ?? node).x * scale];
      if (top < -step || top > height + step) continue;
      if (Math.max(centre, from) < -cardWidth || Math.min(centre, from) > width + cardWidth) continue;
      if (parent) this.drawEdge(context, node, [from, top - step + cardHeight], [centre, top], down);
      if (!readable) {
        context.fillStyle = node.open ? "#c9d0d9" : node.colour;
        context.fillRect(centre - cardWidth / 2, top, Math.max(cardWidth, 1), cardHeight);
      } else if (centre > -cardWidth && centre < width + cardWidth) wanted.add(node);
    }
    this.showCards(wanted);
    this.layer.style.transform = `translate(${x}px, ${y}px) scale(${scale})`;
  }

  /** An edge goes down, across and down again. Sister edges leave side by side. */
  drawEdge(context, node, [parentX, parentY], [x, y], scale) {
    const thickness = ({ share }) => scale * (share === undefined ? 3 : 30 * share);
    const aside = Math.max(0, thickness(this.nodes[node.parent]) - thickness(node)) / 2;
    const [start, lane] = [parentX + Math.sign(x - parentX) * aside, parentY + 26 * scale];
    const radius = Math.min(22 * scale, Math.abs(x - start) / 2);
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
      if (!wanted.has(node)) {
        card.remove();
        this.cards.delete(node);
      }
    }
    for (const node of wanted) {
      if (this.cards.has(node)) continue;
      const card = this.makeCard(node);
      const box = { left: node.x - CARD.width / 2, top: node.y, ...CARD };
      for (const [name, pixels] of Object.entries(box)) card.style[name] = `${pixels}px`;
      card.classList.toggle("on-path", this.path.has(node));
      this.cards.set(node, this.layer.appendChild(card));
    }
  }
}
