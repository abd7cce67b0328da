// Making elements. Users' text enters the page only as text nodes and attribute values, never as HTML.

/** `name` is a tag and its classes, as in "div.card.leaf". A plain object among the parts sets properties. */
export function element(name, ...parts) {
  const [tag, ...classes] = name.split(".");
  const made = document.createElement(tag);
  made.classList.add(...classes.filter(Boolean));
  for (const part of parts.flat().filter(Boolean)) {
    if (part.constructor === Object) Object.assign(made, part);
    else made.append(part);
  }
  return made;
}

export function button(label, onclick, properties) {
  return element("button", { type: "button", onclick }, properties, label);
}

export function swatch(colour) {
  return element("span.swatch", { style: `background: ${colour}` });
}

/** Put an interface in any element. A shadow root keeps its styles and those of the page around it apart. */
export function mount(host, styles, interfaceRoot) {
  host.attachShadow({ mode: "open" }).append(element("style", styles.join("\n")), interfaceRoot);
}

export function count(number) {
  return number.toLocaleString("en");
}

export function clamp(value, low, high) {
  return Math.max(low, Math.min(value, high));
}

/**
 * Replace an element's children. The keyboard's focus passes to the new control of the same `name` or, if there is
 * none, to the nearest element around that can hold it, so that shortcuts still work.
 */
export function refill(parent, ...children) {
  const active = parent.getRootNode().activeElement;
  const hadFocus = parent.contains(active);
  parent.replaceChildren(...children.flat().filter(Boolean));
  if (!hadFocus) return;
  const namesake = active.name && parent.querySelector(`[name="${CSS.escape(active.name)}"]`);
  (namesake || parent.closest("[tabindex]"))?.focus({ preventScroll: true });
}

/** `choices` are pairs of a value and its label. */
export function choice(choices, value, properties) {
  return element("select", choices.map(([key, label]) => new Option(label, key)), { value }, properties);
}

/** Scroll a list, and not the notebook around it, until a line shows below a heading of this height. */
export function scrollWithin(list, line, heading = 0) {
  if (line) list.scrollTop = clamp(list.scrollTop, line.offsetTop + line.offsetHeight - list.clientHeight, line.offsetTop - heading);
}
