// A tree's nodes, as `tree_data` in page.py lists them: in reading order, a split's left child right after it.

/** Copies of the records, with their links, depths and numbers. The children of node k are 2k and 2k + 1. */
export function linkNodes(records) {
  const nodes = records.map((record) => ({ ...record, children: [] }));
  for (const node of nodes) {
    const parent = (node.parent = nodes[node.parent]);
    node.depth = parent ? parent.depth + 1 : 0;
    node.number = parent ? String(2n * BigInt(parent.number) + BigInt(parent.children.length)) : "1";
    parent?.children.push(node);
  }
  return nodes;
}

/** The first of a node's number and its ancestors' that passes a test, or else the root's. */
export function nearestAbove(number, test) {
  while (number !== "1" && !test(number)) number = String(BigInt(number) / 2n);
  return number;
}

export function ancestry(node) {
  const line = [node];
  while (line.at(-1).parent) line.push(line.at(-1).parent);
  return line.reverse();
}

/** A line for each condition. A later one on the same column includes the earlier ones, and takes their place. */
export function ruleOf(node) {
  const clauses = new Map(ancestry(node).slice(1).map((step) => [step.subject, step.clause]));
  return node.parent ? [...clauses.values()].map((clause, k) => (k ? `and ${clause}` : clause)) : ["all rows"];
}
