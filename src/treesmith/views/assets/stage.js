// The part of the page that shows the tree. Only the cards in view exist as elements, and when they are too
// small to read they are plain blocks on the canvas, so the work follows the window's size and not the tree's.

const CARD = { width: 140, height: 88 };
const STEP = { x: 154, y: 168 };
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
    this.view = { x: width / 2 - centre * scale, y: Math.min(20, height - 20 - bounds.bottom * scale), scale };
    this.draw();
  }

  pan(dx, dy) {
    this.view.x += dx;
    this.view.y += dy;
    this.draw();
  }

  /** Zoom about a point of the stage; by default its centre, or the tree's lowest row if that is higher. */
  zoom(factor, x = this.box.clientWidth / 2, y = this.box.clientHeight / 2) {
    const { view } = this;
    const scale = Math.min(3, Math.max(view.scale * factor, Math.min(0.2, 200 / this.size.width, 200 / this.size.height)));
    y = Math.min(y, view.y + this.size.height * view.scale);
    const ratio = scale / view.scale;
    this.view = { x: x - (x - view.x) * ratio, y: y - (y - view.y) * ratio, scale };
    this.draw();
  }

  draw() {
    const { x, y, scale } = this.view;
    const { clientWidth: width, clientHeight: height } = this.box;
    const [left, right] = [-x / scale - STEP.x, (width - x) / scale + STEP.x];
    const rows = this.shown.filter((node) => node.y * scale + y > -STEP.y * scale && (node.y - STEP.y) * scale + y < height);
    [this.canvas.width, this.canvas.height] = [width * devicePixelRatio, height * devicePixelRatio];
    const context = this.canvas.getContext("2d");
    context.scale(devicePixelRatio, devicePixelRatio);
    context.transform(scale, 0, 0, scale, x, y);
    for (const node of rows) {
      const parent = this.nodes[node.parent];
      if (parent && Math.max(node.x, parent.x) > left && Math.min(node.x, parent.x) < right) this.drawEdge(context, parent, node);
    }
    const inView = rows.filter((node) => node.x > left && node.x < right);
    const readable = scale >= SMALLEST_READABLE_SCALE;
    if (!readable) for (const node of inView) this.drawBlock(context, node);
    this.showCards(new Set(readable ? inView : []));
    this.layer.style.transform = `translate(${x}px, ${y}px) scale(${scale})`;
  }

  drawEdge(context, parent, node) {
    const thickness = ({ share }) => (share === undefined ? 3 : Math.max(1.2, 30 * share));
    const side = Math.sign(node.x - parent.x);
    const start = parent.x + (side * Math.max(0, thickness(parent) - thickness(node))) / 2;
    const [top, lane] = [parent.y + CARD.height, parent.y + CARD.height + 26];
    const onPath = this.path.has(node);
    context.strokeStyle = onPath ? "#1d2733" : node.colour + (this.path.size ? "40" : "88");
    context.lineWidth = Math.max(thickness(node), (onPath ? 3 : 0.7) / this.view.scale);
    context.beginPath();
    context.moveTo(start, top);
    context.arcTo(start, lane, node.x, lane, 22);
    context.arcTo(node.x, lane, node.x, node.y, 22);
    context.lineTo(node.x, node.y);
    context.stroke();
  }

  drawBlock(context, node) {
    context.fillStyle = node.open ? "#c9d0d9" : node.colour;
    context.fillRect(node.x - CARD.width / 2, node.y, CARD.width, CARD.height);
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
