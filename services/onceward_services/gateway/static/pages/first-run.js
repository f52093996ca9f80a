// What the list of runs shows before there is one.

import { session } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { targetName } from "../lib/format.js";
import { href } from "../lib/router.js";
import { code, section } from "../lib/ui.js";

const quoted = (text) => `'${text.replaceAll("'", "'\\''")}'`;

export function firstRun(targets) {
  if (!targets.length) {
    return h(
      ".welcome",
      h("h2", "Give this server an agent"),
      h(
        "p",
        "It was started without a spec. These commands write one that needs no model key, and serve it.",
      ),
      code("onceward init\nonceward serve agents.yaml"),
    );
  }
  const { target } = targets[0];
  const base = new URL(".", location.href).href;
  const needsToken = Boolean(session.identity.token_id);
  const curl = [
    `curl ${base}api/executor/StartRun`,
    needsToken && '-H "Authorization: Bearer $ONCEWARD_TOKEN"',
    "-H 'Content-Type: application/json'",
    `-d ${quoted(JSON.stringify({ target, input: "Hello" }))}`,
  ];
  const python = [
    needsToken && "import os",
    "from openai import OpenAI\n",
    `client = OpenAI(base_url="${base}v1", api_key=${needsToken ? 'os.environ["ONCEWARD_TOKEN"]' : '"unused"'})`,
    "reply = client.chat.completions.create(",
    `    model=${JSON.stringify(targetName(target))}, messages=[{"role": "user", "content": "Hello"}]`,
    ")",
    "print(reply.choices[0].message.content)",
  ];
  return h(
    ".welcome",
    h("h2", "Start your first run"),
    h("p", "It will appear here as it happens, with every turn, call and decision."),
    h("a.button.primary", { href: href("chat") }, `Chat with ${targetName(target)}`),
    section("From a terminal", code(curl.filter(Boolean).join(" \\\n  "))),
    section("From an OpenAI client", code(python.filter(Boolean).join("\n"))),
    section("From a coding agent, over MCP", code(`${base}mcp`)),
  );
}
