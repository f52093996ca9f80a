// What runs are waiting for, oldest first, beside the item that is open.

import { h } from "../lib/dom.js";
import { targetName, when } from "../lib/format.js";
import { href } from "../lib/router.js";
import { empty, facts, frame, muted, pager, status, tabs } from "../lib/ui.js";
import { KINDS, decisionCard } from "../run/decision.js";

const TABS = [
  ["", "All"],
  ["approval", "Approvals"],
  ["reconciliation", "Unknown outcomes"],
  ["input", "Questions"],
];
const ABOUT =
  "An approval covers one call with exactly these arguments, once. An outcome is unknown when a write was interrupted: Onceward never sends it again on its own. A decision continues the same run.";

export default async function (page) {
  const [, id] = page.path;
  const request = { kind: page.query.kind, page_token: page.query.page, omit_arguments: true };
  const [list, detail] = await Promise.all([
    page.live("executor/ListWaitingItems", request, ({ items, next_page_token }) =>
      items.length
        ? [
            h(
              ".list",
              items.map((item) => row(page, item)),
            ),
            pager(page, next_page_token),
          ]
        : empty(
            "inbox",
            "Nothing is waiting",
            "Approvals, unknown outcomes and questions arrive here.",
          ),
    ),
    id && opened(page, id),
  ]);
  return frame(
    page,
    { title: "Inbox", about: ABOUT },
    h(
      ".toolbar",
      tabs(page, "kind", TABS, (kind) => href("inbox", { kind })),
    ),
    h(id ? ".split" : "div", list, detail),
  );
}

function row(page, item) {
  return h(
    "a.row",
    {
      href: href(["inbox", item.id], page.query),
      "aria-current": item.id === page.path[1] && "true",
    },
    h(
      ".line",
      status(item.kind, item.kind === "input" ? KINDS.input : `${KINDS[item.kind]}: ${item.tool}`),
      muted(item.user, " · ", when(item.create_time)),
    ),
    h(".clip.muted", item.message),
  );
}

async function opened(page, id) {
  const { item } = await page.call("executor/GetWaitingItem", { id });
  const { run } = await page.call("executor/GetRun", { run_id: item.run_id });
  return h(
    ".stack",
    h("a.narrow-only", { href: href("inbox", page.query) }, "← All items"),
    decisionCard(page, item),
    h(
      ".card",
      facts([
        ["Agent", targetName(run.target)],
        ["Was asked", h(".message", run.input.slice(0, 2000))],
        ["Session", run.session_id],
      ]),
    ),
  );
}
