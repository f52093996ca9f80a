// One run, live.

import { hasEnded, watchRun } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { count, elapsed, money, number, targetName, when } from "../lib/format.js";
import { href } from "../lib/router.js";
import {
  badge,
  button,
  code,
  copyButton,
  disclosure,
  facts,
  frame,
  mono,
  muted,
  notice,
  problem,
  section,
  showJson,
  tabs,
} from "../lib/ui.js";
import { cancelButton, continueButton, feedback, runAgainButton } from "../run/actions.js";
import { decisionList } from "../run/decision.js";
import { stepsOf } from "../run/steps.js";
import { Timeline } from "../run/timeline.js";

// A long run opens at its end, which is where to look for why it stopped.
const WINDOW = 250;
const REFRESH_MILLISECONDS = 1000;

export default async function (page) {
  const [, run_id] = page.path;
  let { run } = await page.call("executor/GetRun", { run_id });
  const [state, actions, trouble, details, steps] = [
    h("span"),
    h(".actions"),
    h("div"),
    h(".stack"),
    h("div"),
  ];
  const decisions = decisionList(page);
  const [journal, drawSteps] = await Promise.all([
    openJournal(page, run),
    run.target.workflow && stepsOf(page, run),
  ]);
  const report = (error) => fill(trouble, problem(error));

  let shown = 0;
  async function show(latest) {
    if (latest.last_sequence < run.last_sequence || (hasEnded(run) && !hasEnded(latest))) return;
    if (!shown || latest.status !== run.status) {
      fill(state, badge(latest.status));
      fill(actions, actionsFor(page, latest));
    }
    run = latest;
    decisions.show(run.waiting);
    fill(details, detailsOf(run));
    const turn = ++shown;
    const drawing = drawSteps && (await drawSteps(run).catch(problem));
    if (drawing && turn === shown) fill(steps, section("Steps", drawing));
  }

  // The stream holds the run only when it rests, and says nothing of what its children are doing.
  async function refreshWhileAtWork() {
    for (let seen = run.last_sequence; !hasEnded(run) && !page.signal.aborted;) {
      await new Promise((resolve) => setTimeout(resolve, REFRESH_MILLISECONDS));
      const moved = seen !== (seen = journal.last());
      if (
        document.hidden ||
        !(moved || run.status !== "suspended" || run.waiting.some((item) => item.run_id !== run_id))
      )
        continue;
      await page.call("executor/GetRun", { run_id }).then(
        (got) => show(got.run),
        () => {},
      );
    }
  }

  await show(run);
  if (!hasEnded(run)) {
    const take = (step) => {
      fill(trouble);
      if (step.run) show(step.run);
      else journal.take(step);
    };
    const onBreak = () => fill(trouble, notice("warn", "The connection was lost. Reconnecting…"));
    watchRun(run_id, journal.last(), take, { signal: page.signal, onBreak }).catch(report);
    refreshWhileAtWork();
  }
  const trail = run.parent_run_id
    ? ["Parent run", href(["runs", run.parent_run_id])]
    : ["Runs", href("runs")];
  return frame(
    page,
    { title: targetName(run.target), trail, beside: state, actions },
    h(
      ".run",
      h(
        ".stack",
        trouble,
        decisions.element,
        tabs(page, "view", [
          ["", "Timeline"],
          ["events", "Events"],
        ]),
        journal.element,
      ),
      h("aside", steps, details),
    ),
  );
}

function actionsFor(page, run) {
  if (hasEnded(run)) return [!run.target.tool && feedback(run), runAgainButton(page, run)];
  return [
    run.waiting.some((item) => item.kind === "incompatible") && continueButton(run),
    cancelButton(run),
  ];
}

function detailsOf(run) {
  const { usage, spend } = run;
  const runLink = (id) => id && h("a", { href: href(["runs", id]) }, id);
  const filtered = (name, value) =>
    value && h("a", { href: href("runs", { [name]: value }) }, value);
  return [
    run.error && problem(run.error),
    section(
      "Run",
      facts([
        [
          "Id",
          h(
            ".line",
            h("span.clip", { title: run.run_id }, mono(run.run_id)),
            copyButton(run.run_id),
          ),
        ],
        ["User", filtered("user", run.user)],
        ["Session", filtered("session", run.session_id)],
        ["Queued behind", runLink(run.queued_behind)],
        ["Started", when(run.create_time)],
        ["Took", run.finish_time && elapsed(run.create_time, run.finish_time)],
      ]),
    ),
    section(
      "Usage",
      facts([
        ["Turns", run.iterations && number(run.iterations)],
        ["Tool calls", number(spend?.tool_calls ?? 0)],
        [
          "Input tokens",
          [
            number(usage?.input_tokens ?? 0),
            usage?.cached_input_tokens > 0 &&
              muted(` (${number(usage.cached_input_tokens)} cached)`),
          ],
        ],
        ["Output tokens", number(usage?.output_tokens ?? 0)],
        ["Tokens saved", run.tokens_saved && number(run.tokens_saved)],
        ["Cost", usage?.cost_usd == null ? muted("Not known") : money(usage.cost_usd)],
        ["Not reported", run.unreported_calls && count(run.unreported_calls, "model call")],
      ]),
    ),
    run.citations.length > 0 &&
      section(
        "Sources",
        facts(run.citations.map((each) => [`[${each.number}]`, each.title || each.id])),
      ),
  ];
}

/** The events as they are stored, for those who debug. */
class EventList {
  element = h(".events");

  add(event) {
    const kind = Object.keys(event).at(-1);
    const line = h(
      "span.line",
      muted(number(event.sequence)),
      h("span.clip", mono(kind)),
      muted(event.time.slice(11, 23)),
    );
    this.element.append(disclosure(line, () => code(showJson(event[kind])), "call"));
  }

  delta() {}
}

async function openJournal(page, { run_id, last_sequence }) {
  const element = h(".stack");
  let [events, view] = [[], null];

  async function read(after, upTo) {
    const found = [];
    while (after < upTo) {
      const request = { run_id, after_sequence: after, page_size: Math.min(upTo - after, 1000) };
      found.push(...(await page.call("executor/ListEvents", request)).events);
      after = found.at(-1).sequence;
    }
    return found;
  }

  async function showEarlier(upTo, amount) {
    const earlier = await read(Math.max(0, upTo - amount), upTo);
    events = [...earlier, ...events];
    view = page.query.view === "events" ? new EventList() : new Timeline();
    for (const event of events) view.add(event);
    const hidden = events[0].sequence - 1;
    const more = ({ target }) => {
      target.disabled = true;
      showEarlier(hidden, events.length * 3).catch((error) => target.replaceWith(problem(error)));
    };
    fill(
      element,
      hidden > 0 && button(`Show earlier events (${number(hidden)} more)`, more),
      view.element,
    );
    // Going back then finds as much as was here.
    history.replaceState({ ...history.state, events: events.length }, "");
  }

  await showEarlier(last_sequence, Math.max(WINDOW, history.state?.events ?? 0));
  return {
    element,
    last: () => events.at(-1).sequence,
    take({ event, delta }) {
      if (!event) return view.delta(delta);
      events.push(event);
      view.add(event);
    },
  };
}
