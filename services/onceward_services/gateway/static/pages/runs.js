// The list of runs.

import { hasRole } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { elapsed, money, number, targetName, tokens, when, words } from "../lib/format.js";
import { input, select } from "../lib/forms.js";
import { href } from "../lib/router.js";
import { empty, frame, muted, pager, status, table, tabs } from "../lib/ui.js";
import { firstRun } from "./first-run.js";

const STATUSES = ["running", "suspended", "queued", "completed", "failed", "cancelled"];
const COLUMNS = [
  ["Status", (run) => status(run.status)],
  ["Run", summary, "wide"],
  ["User", (run) => muted(run.user), "extra.short"],
  ["Turns", (run) => number(run.iterations), "number.extra"],
  ["Tokens", (run) => number(tokens(run.usage)), "number.extra"],
  ["Cost", (run) => money(run.usage?.cost_usd), "number.extra"],
  [
    "Took",
    (run) => (run.finish_time ? elapsed(run.create_time, run.finish_time) : "–"),
    "number.extra",
  ],
  ["Started", (run) => when(run.create_time), "number"],
];

function summary(run) {
  return h(
    "a.row",
    { href: href(["runs", run.run_id]) },
    h("strong", targetName(run.target)),
    " ",
    muted(run.input),
  );
}

export default async function (page) {
  const { query } = page;
  const [, kind, name] = query.target?.match(/^(\w+):(.*)$/) ?? [];
  const request = {
    status: query.status,
    target: kind && { [kind]: name },
    user: query.user,
    session_id: query.session,
    page_token: query.page,
  };
  const { targets } = await page.call("executor/ListTargets");
  const list = await page.live("executor/ListRuns", request, ({ runs, next_page_token }) => {
    if (runs.length) return [table(COLUMNS, runs), pager(page, next_page_token)];
    if (!Object.keys(query).length) return firstRun(targets);
    return empty("runs", "No runs match", h("a", { href: href("runs") }, "Clear the filters"));
  });
  const about =
    "A run is one execution of an agent, a workflow or a tool. A suspended run waits for a person, and costs nothing meanwhile. Press ? for the keys.";
  return frame(page, { title: "Runs", about }, filters(page, targets), list);
}

function filters(page, targets) {
  const onchange = ({ target }) =>
    (location.hash = page.with({ [target.name]: target.value.trim() }));
  const text = (name, label) =>
    input(name, {
      type: "search",
      value: page.query[name],
      placeholder: label,
      "aria-label": label,
      onchange,
    });
  const options = targets.map(({ target }) => [
    Object.entries(target)[0].join(":"),
    targetName(target),
  ]);
  const open = ({ target }) =>
    target.value.trim() && (location.hash = href(["runs", target.value.trim()]));
  return h(
    ".toolbar",
    tabs(page, "status", [["", "All"], ...STATUSES.map((each) => [each, words(each)])]),
    h(
      ".filters",
      select("target", [["", "Any agent"], ...options], page.query.target, {
        "aria-label": "Agent",
        onchange,
      }),
      hasRole("approver") && text("user", "User"),
      text("session", "Session"),
      input("id", {
        type: "search",
        placeholder: "Run id",
        "aria-label": "Run id",
        onchange: open,
      }),
    ),
  );
}
