// The script of the builder's page, which talks to the server that sent it.

import { Builder } from "./builder.js";

async function post(request) {
  const options = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(request) };
  const response = await fetch(`/api${location.search}`, options).catch(() => null);
  const advice = "Run the same treesmith build command again, and open the address that it prints. Your edits are kept.";
  if (!response) return { error: `The server has stopped. ${advice}` };
  return response.json().catch(() => ({ error: `The server answered with status ${response.status}. ${advice}` }));
}

new Builder(document.getElementById("treesmith"), post, false);
