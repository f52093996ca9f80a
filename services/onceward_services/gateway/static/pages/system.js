// Health, executors, tokens and the audit trail.

import { rpc, session, signIn } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { count, money, number, when, words } from "../lib/format.js";
import { ask, dialog, field, form, input, select } from "../lib/forms.js";
import {
  button,
  code,
  empty,
  facts,
  frame,
  mono,
  muted,
  notice,
  pager,
  section,
  status,
  table,
  tabs,
} from "../lib/ui.js";

const VIEWS = { "": health, tokens, audit };
const ABOUT =
  "Executors drive runs. When one dies, its lease ends and the others take its runs over. The audit trail holds every decision and change, by id and without content.";
const ROLES = [
  ["caller", "Caller: starts and sees its own runs"],
  ["approver", "Approver: also sees and decides all runs"],
  ["operator", "Operator: also changes knowledge and tokens"],
];
const LIFETIMES = [
  ["30", "30 days"],
  ["90", "90 days"],
  ["365", "A year"],
  ["", "Until revoked"],
];
const DAY = 86400;

export default async function (page) {
  const { content, actions } = await (VIEWS[page.query.tab] ?? health)(page);
  const choices = [
    ["", "Health"],
    ["tokens", "Tokens"],
    ["audit", "Audit trail"],
  ];
  return frame(
    page,
    { title: "System", about: ABOUT, actions },
    h(".toolbar", tabs(page, "tab", choices)),
    content,
  );
}

async function health(page) {
  const check = ({ name, ok, problem }) => [
    words(name),
    ok ? status("ok", "Healthy") : status("down", words(problem)),
  ];
  const columns = [
    ["Executor", ({ id }) => mono(id), "wide"],
    [
      "Lease",
      ({ alive }) => (alive ? status("alive") : status("down", "Lost: its runs are moving")),
    ],
    ["Runs", ({ runs }) => number(runs), "number"],
  ];
  const of = (used, limit, show = number) => [
    show(used),
    muted(limit ? ` of ${show(limit)}` : " (no limit)"),
  ];
  const [checks, usage, executors] = await Promise.all([
    page.live("admin/CheckHealth", {}, (found) =>
      facts([...found.checks.map(check), ["Version", session.version]]),
    ),
    page.live("admin/GetUsage", {}, ({ limits, active_runs, tokens_today, cost_usd_today }) =>
      facts([
        ["Tenant", session.identity.tenant],
        ["Active runs", of(active_runs, limits?.max_active_runs)],
        [
          "Requests",
          limits?.requests_per_second
            ? `${limits.requests_per_second} a second`
            : muted("No limit"),
        ],
        ["Tokens today", limits?.max_tokens_per_day && of(tokens_today, limits.max_tokens_per_day)],
        [
          "Cost today",
          limits?.max_cost_usd_per_day && of(cost_usd_today, limits.max_cost_usd_per_day, money),
        ],
      ]),
    ),
    page.live("admin/ListExecutors", {}, (found) =>
      h(
        ".stack",
        found.executors.length
          ? table(columns, found.executors)
          : notice("bad", "No executor is running."),
        muted(`${count(found.queued_runs, "run")} in the queue.`),
      ),
    ),
  ]);
  return {
    content: h(
      ".stack",
      h(".pair", h(".card", section("Services", checks)), h(".card", section("Usage", usage))),
      section("Executors", executors),
    ),
  };
}

async function tokens(page) {
  const listed = await page.call("admin/ListTokens", { page_token: page.query.page });
  const stateOf = ({ revoke_time, expire_time }) =>
    revoke_time
      ? "revoked"
      : expire_time && new Date(expire_time) < Date.now()
        ? "expired"
        : "active";
  const revoke = ({ id, name }) =>
    ask(
      `Revoke ${name || id}?`,
      {
        action: "Revoke",
        tone: "danger",
        submit: () => rpc("admin/RevokeToken", { id }).then(page.reload),
      },
      notice(
        "warn",
        id === session.identity.token_id
          ? "You are signed in with this token, and will be signed out."
          : "Whatever uses it is refused within 2 seconds.",
      ),
    );
  const columns = [
    ["State", (token) => status(stateOf(token))],
    ["Name", ({ name, id }) => [h("strong", name), " ", muted(mono(id))], "wide"],
    ["User", ({ identity }) => [identity.user, identity.act_as && muted(" or any")], "extra.short"],
    ["Role", ({ identity }) => words(identity.roles.at(-1)), "extra"],
    ["Expires", ({ expire_time }) => when(expire_time), "number.extra"],
    ["", (token) => stateOf(token) === "active" && button("Revoke", () => revoke(token), "quiet")],
  ];
  return {
    actions: button(
      "Create a token",
      () => dialog("Create a token", (_, done) => tokenForm(page, done)),
      "primary",
    ),
    content: listed.tokens.length
      ? [table(columns, listed.tokens), pager(page, listed.next_page_token)]
      : empty(
          "system",
          "No stored tokens",
          session.identity.token_id
            ? "Tokens from the environment are not listed."
            : "Without tokens, the server answers only on this machine.",
        ),
  };
}

function tokenForm(page, done) {
  const isFirst = !session.identity.token_id;
  const create = async ({ name, user, role, days, act_as }) => {
    const { secret } = await rpc("admin/CreateToken", {
      name,
      user,
      role,
      act_as: Boolean(act_as),
      ttl: days ? days * DAY : null,
    });
    // Otherwise the first token would lock out whoever is making it.
    if (isFirst) await signIn(secret);
    const finish = () => (isFirst ? location.reload() : (done(), page.reload()));
    element.replaceWith(
      h(
        ".stack",
        notice("warn", "Copy it now. It cannot be shown again."),
        code(secret),
        h(".actions.end", button("Done", finish, "primary")),
      ),
    );
  };
  const element = form(
    create,
    isFirst &&
      notice(
        "warn",
        "From the first token on, every request to this server needs one, for good. You will be signed in with it.",
      ),
    h(
      ".pair",
      field("Name", input("name", { required: true, placeholder: "What it is for" })),
      field("User", input("user", { placeholder: session.identity.user })),
    ),
    h(
      ".pair",
      field("Role", select("role", isFirst ? ROLES.slice(-1) : ROLES)),
      field("Lasts", select("days", LIFETIMES, "90")),
    ),
    h(
      "label.actions",
      input("act_as", { type: "checkbox" }),
      "May act as any user of the tenant, as a backend does",
    ),
    h(".actions.end", h("button.primary", "Create")),
  );
  return element;
}

async function audit(page) {
  const { records, next_page_token } = await page.call("admin/ListAuditRecords", {
    page_token: page.query.page,
  });
  const columns = [
    ["Action", ({ action }) => h("strong", action)],
    [
      "Subject",
      ({ subject }) =>
        muted(
          Object.entries(subject)
            .filter(([name]) => !["digest", "request_id"].includes(name))
            .map((pair) => pair.join(": "))
            .join(", "),
        ),
      "wide.extra",
    ],
    ["User", ({ user }) => user, "short"],
    [
      "Outcome",
      ({ outcome }) =>
        status(["ok", "unknown"].includes(outcome) ? outcome : "failed", words(outcome)),
    ],
    ["When", ({ time }) => when(time), "number"],
  ];
  return {
    content: records.length
      ? [table(columns, records), pager(page, next_page_token)]
      : empty("system", "Nothing is recorded yet", "Decisions and changes appear here."),
  };
}
