// Feedback, and every change to a correction or a lesson.

import { when, words } from "../lib/format.js";
import { runLink } from "../lib/router.js";
import { badge, empty, mono, muted, paged, table } from "../lib/ui.js";

// Adding a correction has the result `corrected` too, but it is no verdict on a run.
const what = ({ action, result }) => (action === "feedback" ? badge(result) : words(action));

const about = ({ subject, agent, note }) => [
  subject ? mono(subject) : agent && `A run of ${agent}`,
  " ",
  muted(note),
];

const COLUMNS = [
  ["What", what],
  ["About", about, "wide.wrap"],
  ["By", ({ user, check }) => muted(check || user), "extra.short"],
  ["Run", ({ run_id }) => run_id && runLink(run_id, "Open"), "extra"],
  ["When", ({ time }) => when(time), "number"],
];

export async function ledger(page) {
  const { entries, next_page_token } = await page.call("knowledge/ListLedgerEntries", {
    page_token: page.query.page,
  });
  const nothing = empty(
    "learning",
    "The ledger is empty",
    "It records all feedback, and every change to a correction or a lesson.",
  );
  return {
    content: paged(page, entries, next_page_token, (rows) => table(COLUMNS, rows), nothing),
  };
}
