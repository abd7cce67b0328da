// The script of a tree's page: the tree that the page holds, and "Try a row".

import { headlineHeight, viewerCard } from "./card.js";
import { button, element, mount } from "./dom.js";
import { rowPanel } from "./row_panel.js";
import treeStyle from "./tree.css" with { type: "text" };
import { TreeView } from "./tree_view.js";

const tree = JSON.parse(document.getElementById("data").textContent);
const view = new TreeView({ makeCard: viewerCard, isEmbedded: window.parent !== window, hint: "click a split to fold it" });
const panel = rowPanel(view, tree);
const panelSwitch = button("Try a row", () => {
  panel.hidden = !panel.hidden;
  panelSwitch.ariaExpanded = !panel.hidden;
});
panelSwitch.ariaExpanded = false;
view.controls.append(panelSwitch);
mount(document.getElementById("treesmith"), [treeStyle], element("div.app", view.header, element("main", view.root, panel)));
view.show(tree, { width: 152, height: 76 + headlineHeight(tree.nodes, 152) });
