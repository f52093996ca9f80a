// What the cards of corrections and lessons share.

import { rpc } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { when } from "../lib/format.js";
import { ask, field, input } from "../lib/forms.js";
import { runLink } from "../lib/router.js";
import { button, muted } from "../lib/ui.js";

export const UNTRUSTED =
  "A person did not write this, and it may come from a document or a tool. It has no effect until you confirm it.";

export function origin({ scope, provenance, create_time }) {
  const { author, run_id } = provenance;
  return muted(
    [scope?.app, scope?.agent || "Every agent", scope?.user ? `only ${scope.user}` : "everyone"]
      .filter(Boolean)
      .join(" · "),
    ` · by ${author} `,
    when(create_time),
    run_id && [" · ", runLink(run_id, "run")],
  );
}

/** Makes buttons for rulings. Each names the digest of what is on the screen. */
export const rulings =
  (page, method, { id, digest }, text) =>
  (ruling, label, style) =>
    button(
      label,
      () => {
        const submit = ({ reason }, { request_id }) =>
          rpc(method, { request_id, id, digest, ruling, reason }).then(page.reload);
        ask(
          `${label}?`,
          { action: label, submit },
          h("p.message.quoted", text),
          field("Reason", input("reason"), "For the ledger."),
        );
      },
      style,
    );
