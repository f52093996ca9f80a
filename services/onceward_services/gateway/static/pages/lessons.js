// Lessons, and how they have fared.

import { rpc } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { count, words } from "../lib/format.js";
import { ask, field, input, select, textarea } from "../lib/forms.js";
import { runLink } from "../lib/router.js";
import { badge, button, code, disclosure, empty, muted, notice, paged } from "../lib/ui.js";
import { UNTRUSTED, origin, rulings } from "./rulings.js";

const LESSON_KINDS = ["rule", "workflow", "skill", "decision", "gotcha", "pattern", "open_item"];

export async function lessons(page) {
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
          runs_to_review.map((id) => h("div", runLink(id))),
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
    content: paged(
      page,
      listed.lessons,
      listed.next_page_token,
      (rows) => h(".stack", rows.map(card)),
      empty(
        "learning",
        "No lessons yet",
        "Agents and people propose them, and feedback on runs decides which stay.",
      ),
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
