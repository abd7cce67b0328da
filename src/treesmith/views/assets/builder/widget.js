// The builder as an anywidget module, which talks to the notebook's kernel.

import { element } from "../dom.js";
import { Builder } from "./builder.js";

function render({ model, el }) {
  const waiting = new Map();
  const prefix = Math.random().toString(36); // every view of a widget hears the replies to the others
  let sent = 0;
  const send = (request) =>
    new Promise((resolve) => {
      const id = `${prefix}-${sent++}`;
      waiting.set(id, resolve);
      model.send({ id, request });
    });
  const host = element("div", { style: "height: 760px; border: 1px solid #c9d0d9; resize: vertical; overflow: hidden" });
  host.dataset.lmSuppressShortcuts = true; // or JupyterLab would take typed letters for its commands
  // JupyterLab cancels a plain Enter that reaches it, which would then press no button and confirm no field.
  host.addEventListener("keydown", (event) => event.ctrlKey || event.metaKey || event.stopPropagation());
  el.append(host);
  const builder = new Builder(host, send, true);
  const receive = ({ id, reply }) => {
    if (waiting.has(id)) waiting.get(id)(reply);
    else if (reply.state && reply.state.revision !== builder.state?.revision) builder.show(reply.state);
    waiting.delete(id);
  };
  model.on("msg:custom", receive);
  return () => model.off("msg:custom", receive);
}

export default { render };
