// What acts on the whole tree: undo and redo, the columns to use and to total, and saving.

import { button, choice, element, refill } from "../dom.js";

const DOWNLOADS = { json: "Model (JSON)", report: "Report (HTML)", png: "Picture (PNG)", svg: "Picture (SVG)" };

export class Toolbar {
  constructor(builder) {
    this.builder = builder;
    this.root = element("header.toolbar");
    this.dialogBody = element("div.dialog-body");
    this.closeButton = button("Close", () => this.dialog.close());
    this.dialog = element("dialog", this.dialogBody, element("div.controls.end", this.closeButton));
    this.bar = element("div.controls");
    this.root.append(this.bar, this.dialog);
  }

  draw() {
    const { builder } = this;
    const { state } = builder;
    // A disabled button would drop the keyboard's focus at the last undo.
    const step = (op, label) =>
      button(label, () => state[op] && builder.edit({ op }), { name: op, title: state[op] ? `${label}: ${state[op]}` : "", ariaDisabled: !state[op] });
    const fileName = state.file?.split(/[\\/]/).at(-1);
    const nLeftOut = state.columns.filter(({ excluded }) => excluded).length;
    refill(
      this.bar,
      element("h1", [state.target, state.metric].filter(Boolean).join(" · ")),
      step("undo", "Undo"),
      step("redo", "Redo"),
      button(nLeftOut ? `Columns (${nLeftOut} left out)` : "Columns", () => this.open(() => this.columns()), { name: "columns" }),
      element("span.spacer"),
      state.file && state.saved && element("span.muted", { title: state.file }, `Every edit is saved to ${fileName}`),
      state.file && !state.saved && button(`Save to ${fileName}`, () => this.save(false), { name: "save", className: "primary" }),
      button("Copy as Python", () => this.copyPython(), { name: "python" }),
      button("Export", () => this.open(() => this.downloads()), { name: "export" }),
    );
    if (this.dialog.open) refill(this.dialogBody, this.content());
  }

  open(content) {
    this.content = content;
    refill(this.dialogBody, content());
    this.dialog.showModal();
  }

  columns() {
    const { builder } = this;
    const { columns, summable } = builder.state;
    const box = (name, checked, change) => element("td", element("input", { type: "checkbox", name, ariaLabel: name, checked, onchange: ({ target }) => change(target.checked) }));
    // Each change starts from the state that the changes before it left.
    const after = (request) => builder.lastEdit.then(() => builder.edit(request(builder.state)));
    const use = (feature) =>
      box(`split on ${columns[feature].name}`, !columns[feature].excluded, (isUsed) =>
        after((state) => ({ op: "exclude", features: [...state.columns.keys()].filter((k) => (k === feature ? !isUsed : state.columns[k].excluded)) })),
      );
    const summary = (column, how, word) => {
      const isThis = (other) => other.column === column && other.how === how;
      return box(`${word} ${column}`, builder.state.summaries.some(isThis), (isWanted) =>
        after(({ summaries }) => ({ op: "summaries", summaries: [...summaries.filter((other) => !isThis(other)), ...(isWanted ? [{ column, how }] : [])] })),
      );
    };
    const line = (name) => {
      const feature = columns.findIndex((column) => column.name === name);
      const totals = summable.includes(name) ? [summary(name, "sum", "total"), summary(name, "mean", "average")] : [element("td"), element("td")];
      return element("tr", element("th", name), feature < 0 ? element("td") : use(feature), totals);
    };
    const names = new Set([...columns.map(({ name }) => name), ...summable]);
    const head = element("tr", ["", "split on", "total", "average"].map((title) => element("th", title)));
    return [
      element("h2", "Columns"),
      element("p.muted", "Choose the columns that new splits may use, and those that every node should total or average."),
      element("table.columns", head, [...names].map(line)),
    ];
  }

  downloads() {
    const { dialects } = this.builder.state;
    const dialect = choice(dialects.map((name) => [name, name]), dialects[0], { ariaLabel: "SQL dialect" });
    return [
      element("h2", "Export"),
      element(
        "div.downloads",
        Object.entries(DOWNLOADS).map(([format, label]) => button(label, () => this.download({ format }), { name: format })),
        element("div.controls", button("SQL for", () => this.download({ format: "sql", dialect: dialect.value }), { name: "sql" }), dialect),
      ),
    ];
  }

  async download(request) {
    this.dialog.close();
    const { file } = await this.builder.edit({ op: "export", ...request });
    if (!file) return;
    const content = file.text ?? Uint8Array.from(atob(file.base64), (letter) => letter.charCodeAt(0));
    const href = URL.createObjectURL(new Blob([content], { type: file.type }));
    element("a", { href, download: file.name }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
  }

  /** The code is shown too, because a browser may refuse the clipboard. */
  async copyPython() {
    const { file } = await this.builder.edit({ op: "export", format: "python" });
    if (!file) return;
    const status = element("p.muted", "Select the code and copy it.");
    this.open(() => [element("h2", "This tree as Python"), status, element("textarea", { value: file.text, readOnly: true, ariaLabel: "Python code", wrap: "off" })]);
    navigator.clipboard?.writeText(file.text).then(() => (status.textContent = "Copied to the clipboard."), () => {});
  }

  async save(overwrite) {
    this.dialog.close();
    const { ask } = await this.builder.edit({ op: "save", overwrite });
    if (!ask) return;
    this.open(() => [element("p", ask), button("Replace it", () => this.save(true), { name: "replace" })]);
    this.closeButton.focus(); // so that a second Enter replaces nothing
  }
}
