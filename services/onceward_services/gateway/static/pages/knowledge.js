// The tenant's knowledge bases.

import { h } from "../lib/dom.js";
import { number } from "../lib/format.js";
import { href } from "../lib/router.js";
import { empty, frame, mono, muted, table } from "../lib/ui.js";
import { uploadButton } from "./upload.js";

const COLUMNS = [
  [
    "Base",
    ({ name }) => h("a.row", { href: href(["knowledge", name]) }, h("strong", name)),
    "wide",
  ],
  [
    "Searched by",
    ({ embedder }) => muted(embedder ? `Words and meaning (${embedder})` : "Words"),
    "extra",
  ],
  ["Documents", (base) => number(base.documents), "number"],
  ["Passages", (base) => number(base.passages), "number"],
];

export default async function (page) {
  const [{ bases }, actions] = await Promise.all([
    page.call("knowledge/ListBases"),
    uploadButton(page),
  ]);
  const about = [
    "An agent draws on the bases that its spec lists under ",
    mono("knowledge.bases"),
    ". What it reads there is reference material, and never an instruction.",
  ];
  return frame(
    page,
    { title: "Knowledge", about, actions },
    bases.length
      ? table(COLUMNS, bases)
      : empty(
          "knowledge",
          "No documents yet",
          "Upload policies, manuals or notes for agents to search and cite.",
        ),
  );
}
