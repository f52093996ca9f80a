// Corrections with their guards, lessons, and the ledger of both.

import { rpc } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { count, when, words } from "../lib/format.js";
import { ask, field, input, select, textarea } from "../lib/forms.js";
import { href } from "../lib/router.js";
import {
  badge,
  button,
  code,
  disclosure,
  empty,
  frame,
  mono,
  muted,
  notice,
  pager,
  table,
  tabs,
} from "../lib/ui.js";
import { addCorrection, editCorrection, trialOf } from "./correction-form.js";

const VIEWS = { "": corrections, lessons, ledger };
const ABOUT =
  "A correction is a standing instruction, and its guard enforces it in code. A lesson is advice that agents look up, and must earn its place through feedback. Whatever may come from a document or a tool waits for a person.";
const LESSON_KINDS = ["rule", "workflow", "skill", "decision", "gotcha", "pattern", "open_item"];
const UNTRUSTED =
  "A person did not write this, and it may come from a document or a tool. It has no effect until you confirm it.";

export default async function (page) {
  const { content, actions } = await (VIEWS[page.query.tab] ?? corrections)(page);
  const choices = [
    ["", "Corrections"],
    ["lessons", "Lessons"],
    ["ledger", "Ledger"],
  ];
  return frame(
    page,
    { title: "Learning", about: ABOUT, actions },
    h(".toolbar", tabs(page, "tab", choices)),
    content,
  );
}

const guardOf = ({ tools, condition }) => [
  "Blocks ",
  mono(tools.join(", ")),
  " when ",
  mono(condition),
];

function origin({ scope, provenance, create_time }) {
  const { author, run_id } = provenance;
  return muted(
    [scope?.app, scope?.agent || "Every agent", scope?.user ? `only ${scope.user}` : "everyone"]
      .filter(Boolean)
      .join(" · "),
    ` · by ${author} `,
    when(create_time),
    run_id && [" · ", h("a", { href: href(["runs", run_id]) }, "run")],
  );
}

/** Makes buttons for rulings. Each names the digest of what is on the screen. */
const rulings =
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

async function corrections(page) {
  const listed = await page.call("knowledge/ListCorrections", { page_token: page.query.page });
  const card = (correction) => {
    const { text, state, guard, proposal, recurrences } = correction;
    const rule = rulings(page, "knowledge/ReviewCorrection", correction, text);
    const pending = state === "quarantined";
    return h(
      "article.card",
      h(
        "header",
        h("strong.message", text),
        badge(state),
        recurrences > 0 && badge("partial", `Recurred ${count(recurrences, "time")}`),
      ),
      guard?.condition && h("p", guardOf(guard)),
      pending && notice("warn", UNTRUSTED),
      proposal && [
        h("p", h("strong", "Proposed guard: "), guardOf(proposal.guard)),
        trialOf(proposal),
      ],
      h(
        "footer",
        origin(correction),
        h(
          ".actions.end",
          (pending || proposal) && [
            rule("confirm", pending ? "Confirm" : "Adopt the guard", "primary"),
            rule("reject", "Reject"),
          ],
          button("Edit", () => editCorrection(correction, page.reload), "quiet"),
          !pending && rule("retire", "Retire", "quiet"),
        ),
      ),
    );
  };
  return {
    actions: button("Add a correction", () => addCorrection({ onSaved: page.reload }), "primary"),
    content: listed.corrections.length
      ? [h(".stack", listed.corrections.map(card)), pager(page, listed.next_page_token)]
      : empty(
          "learning",
          "No corrections yet",
          "Correct an agent once, and it keeps to it in every later run.",
        ),
  };
}

async function lessons(page) {
  const listed = await page.call("knowledge/ListLessons", { page_token: page.query.page });
  const card = (lesson) => {
    const { content, state, reason, evidence, pinned, runs_to_review } = lesson;
    const rule = rulings(page, "knowledge/ReviewLesson", lesson, content.text);
    const pending = ["quarantined", "held"].includes(state);
    const inUse = ["candidate", "active"].includes(state);
    return h(
      "article.card",
      h(
        "header",
        h("strong", content.title),
        badge(state),
        muted(words(content.kind)),
        pinned && badge("pinned"),
      ),
      content.trigger && muted(`When: ${content.trigger}`),
      content.text !== content.title &&
        (pending || content.text.length < 400
          ? code(content.text, { whole: true })
          : disclosure(muted("Text"), () => code(content.text))),
      pending ? notice("warn", reason || UNTRUSTED) : reason && muted(reason),
      evidence?.recent_uses > 0 &&
        h(
          "p",
          `Helped in ${count(evidence.helped_tasks, "task")}. Did harm in ${evidence.recent_harms} of its latest ${count(evidence.recent_uses, "use")}.`,
        ),
      runs_to_review.length > 0 &&
        disclosure(`${count(runs_to_review.length, "run")} to review`, () =>
          runs_to_review.map((id) => h("div", h("a", { href: href(["runs", id]) }, id))),
        ),
      h(
        "footer",
        origin({ ...lesson, scope: content.scope }),
        h(
          ".actions.end",
          pending && [rule("confirm", "Confirm", "primary"), rule("reject", "Reject")],
          state === "candidate" && evidence?.promotable && rule("confirm", "Promote", "primary"),
          inUse && [
            button("Edit", () => lessonForm(page, lesson), "quiet"),
            pinned ? rule("unpin", "Unpin", "quiet") : rule("pin", "Pin", "quiet"),
            rule("retire", "Retire", "quiet"),
          ],
          !pending && !inUse && rule("restore", "Restore"),
        ),
      ),
    );
  };
  return {
    actions: button("Add a lesson", () => lessonForm(page), "primary"),
    content: listed.lessons.length
      ? [h(".stack", listed.lessons.map(card)), pager(page, listed.next_page_token)]
      : empty(
          "learning",
          "No lessons yet",
          "Agents and people propose them, and feedback on runs decides which stay.",
        ),
  };
}

function lessonForm(page, { id, revision, content = {} } = {}) {
  const submit = (values, { request_id }) => {
    const request = { request_id, content: { ...content, ...values } };
    return (
      id
        ? rpc("knowledge/UpdateLesson", { ...request, id, revision })
        : rpc("knowledge/ProposeLesson", request)
    ).then(page.reload);
  };
  ask(
    id ? "Edit the lesson" : "Add a lesson",
    { action: "Save lesson", submit },
    h(
      ".pair",
      field("Title", input("title", { value: content.title })),
      field(
        "Kind",
        select(
          "kind",
          LESSON_KINDS.map((kind) => [kind, words(kind)]),
          content.kind,
        ),
      ),
    ),
    field("When it applies", input("trigger", { value: content.trigger })),
    field("Text", textarea("text", { value: content.text, rows: 6, required: true })),
  );
}

async function ledger(page) {
  const { entries, next_page_token } = await page.call("knowledge/ListLedgerEntries", {
    page_token: page.query.page,
  });
  const columns = [
    ["What", ({ action, result }) => (result === "unspecified" ? words(action) : badge(result))],
    ["About", ({ subject, note }) => [mono(subject), " ", muted(note)], "wide"],
    ["By", ({ user, check }) => muted(check || user), "extra.short"],
    ["Run", ({ run_id }) => run_id && h("a", { href: href(["runs", run_id]) }, "Open"), "extra"],
    ["When", ({ time }) => when(time), "number"],
  ];
  return {
    content: entries.length
      ? [table(columns, entries), pager(page, next_page_token)]
      : empty(
          "learning",
          "The ledger is empty",
          "It records all feedback, and every change to a correction or a lesson.",
        ),
  };
}
