// A document's text, in a dialog.

import { fill, h } from "../lib/dom.js";
import { dialog } from "../lib/forms.js";
import { code, facts, muted, problem } from "../lib/ui.js";

export const audienceOf = ({ everyone, users }) =>
  everyone ? "Everyone" : users.join(", ") || "Nobody";

export function showDocument(page, base, id) {
  const body = h(".stack", muted("Loading…"));
  dialog(id, () => body);
  page.call("knowledge/GetDocument", { base, id }).then(
    ({ document: { title, text, audience } }) =>
      fill(
        body,
        facts([
          ["Title", title],
          ["Base", base],
          ["Audience", audienceOf(audience)],
        ]),
        code(text),
      ),
    (error) => fill(body, problem(error)),
  );
}
