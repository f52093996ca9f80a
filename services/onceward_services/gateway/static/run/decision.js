// One waiting item, and the ways to settle it.

import { hasRole, rpc, session } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { size, when, words } from "../lib/format.js";
import { field, form, input, textarea } from "../lib/forms.js";
import { icon } from "../lib/icons.js";
import { href } from "../lib/router.js";
import { badge, button, code, mono, muted, notice, problem, showJson } from "../lib/ui.js";

export const KINDS = {
  approval: "Approval",
  reconciliation: "Unknown outcome",
  input: "Question",
  incompatible: "Missing tools",
};

const choice = (value, label, style = "", more = {}) =>
  h(`button.${style}`, { value, ...more }, label);

/** Its controls are drawn only from the item as loaded here, whole. A list's copy may be cut. */
export function decisionCard(page, listed, onDecided = () => {}) {
  const body = h(".stack", muted("Loading the complete arguments…"));
  const load = () =>
    page.call("executor/GetWaitingItem", { id: listed.id }).then(draw, (error) => {
      fill(body, problem(error), h("div", button("Try again", load)));
    });

  function draw({ item }) {
    const decide = async (verdict, text = "") => {
      draw(await rpc("executor/Decide", { id: item.id, verdict, text, digest: item.digest }));
      dispatchEvent(new Event("decided"));
      onDecided();
    };
    fill(
      body,
      item.kind === "reconciliation" && !item.decision
        ? notice("warn", item.message)
        : h("p.message", item.message),
      item.kind !== "input" && item.arguments !== null && theArguments(item),
      item.decision ? settled(item.decision) : controls(item, decide),
    );
  }

  load();
  return h(
    "article.card.decision",
    { "aria-label": KINDS[listed.kind] },
    h(
      "header",
      badge(listed.kind, KINDS[listed.kind]),
      listed.kind !== "input" && listed.tool && h("strong", mono(listed.tool)),
      muted(
        "for ",
        listed.user,
        " · ",
        when(listed.create_time),
        listed.expire_time && [" · lapses ", when(listed.expire_time)],
      ),
      page.path[1] !== listed.run_id &&
        h("a.end", { href: href(["runs", listed.run_id]) }, "Open run"),
    ),
    body,
  );
}

function theArguments(item) {
  const bytes = new Blob([JSON.stringify(item.arguments)]).size;
  return h(
    "div",
    h(".caption", `Complete arguments · ${size(bytes)}`),
    code(showJson(item.arguments), { whole: true }),
  );
}

function settled({ verdict, decider, text, time }) {
  const tone = ["approved", "answered", "succeeded"].includes(verdict) ? "good" : "plain";
  return notice(
    tone,
    h("strong", words(verdict)),
    decider && ` by ${decider}`,
    ", ",
    when(time),
    text && `: ${text.slice(0, 2000)}`,
  );
}

function controls(item, decide) {
  if (item.kind === "incompatible") return null;
  if (item.kind === "input") {
    if (item.user !== session.identity.user) return muted(`Only ${item.user} can answer.`);
    return form(
      ({ text }) => decide("answered", text),
      field("Your answer", textarea("text", { required: true, rows: 2 })),
      h(".actions", h("button.primary", "Answer and continue")),
    );
  }
  if (!hasRole("approver")) return muted("Someone with the approver role must decide this.");
  const submit = ({ text }, { choice: verdict }) => decide(verdict, text);
  return item.kind === "approval" ? approval(submit) : reconciliation(item, submit);
}

function approval(submit) {
  // Enter would press the first button, and someone who types a reason may mean to deny.
  const onkeydown = (event) => event.key === "Enter" && event.preventDefault();
  return form(
    submit,
    h(
      ".actions",
      choice("approved", [icon("check"), "Approve and continue"], "primary"),
      choice("denied", "Deny"),
      input("text", {
        placeholder: "Reason (optional)",
        "aria-label": "Reason",
        class: "grow",
        onkeydown,
      }),
    ),
  );
}

function reconciliation(item, submit) {
  const warning = `Send ${item.tool} again? If the first attempt took effect, it may now happen twice.`;
  const onclick = (event) => confirm(warning) || event.preventDefault();
  return form(
    submit,
    field(
      "What you found",
      textarea("text", { rows: 2, required: true }),
      "Check the system that the tool acts on. The agent is told this as the call's result.",
    ),
    h(
      ".actions",
      choice("succeeded", "It took effect"),
      choice("failed", "It did not"),
      choice("retry", [icon("again"), "Send it again"], "risky.end", {
        formnovalidate: true,
        onclick,
      }),
    ),
  );
}

/** Keeps a card for each item that is open, so that an update never wipes what is being typed. */
export function decisionList(page) {
  const element = h(".stack.decisions");
  const cards = new Map();
  function show(items) {
    const shown = items.slice(0, 20);
    for (const [id, card] of cards) {
      if (!shown.some((item) => item.id === id)) cards.delete(id) && card.remove();
    }
    for (const item of shown.filter(({ id }) => !cards.has(id))) {
      element.append(cards.set(item.id, decisionCard(page, item)).get(item.id));
    }
  }
  return { element, show };
}
