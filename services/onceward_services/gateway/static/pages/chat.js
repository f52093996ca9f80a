// A conversation with any agent or workflow. Each message is a run of one session.

import { hasEnded, hasRole, rpc, session, watchRun } from "../lib/api.js";
import { fill, h, newId, oncePerFrame } from "../lib/dom.js";
import { targetName, when } from "../lib/format.js";
import { form, select, textarea } from "../lib/forms.js";
import { markdown } from "../lib/markdown.js";
import { go, href } from "../lib/router.js";
import { button, empty, frame, muted, problem, status } from "../lib/ui.js";
import { feedback } from "../run/actions.js";
import { decisionList } from "../run/decision.js";
import { showDocument } from "./document.js";

const PREFIX = "console-";
const SHOWN_TURNS = 50;
const ABOUT =
  "This is the real agent: its tools act on real systems, under your name. Each message is a run, and the conversation is a session.";

export default async function (page) {
  const { user } = session.identity;
  const [{ targets }, recent, earlier] = await Promise.all([
    page.call("executor/ListTargets"),
    page.call("executor/ListRuns", { user, page_size: 200 }),
    page.query.session &&
      page.call("executor/ListRuns", {
        user,
        session_id: page.query.session,
        page_size: SHOWN_TURNS,
      }),
  ]);
  const chosen =
    targets.find(({ target }) => targetName(target) === page.query.agent) ?? targets[0];
  if (!chosen)
    return frame(
      page,
      { title: "Chat" },
      empty("chat", "There is no agent yet", "Start the server with a spec, or publish one."),
    );

  const agent = targetName(chosen.target);
  const session_id = page.query.session ?? PREFIX + newId();
  // Lists hold only the start of each text.
  const whole = await Promise.all(
    (earlier?.runs ?? []).reverse().map(({ run_id }) => page.call("executor/GetRun", { run_id })),
  );
  const thread = h(
    ".thread",
    { role: "log", "aria-label": "Conversation" },
    earlier?.next_page_token &&
      h("a", { href: href("runs", { session: session_id }) }, "Earlier messages are under Runs"),
    whole.length
      ? whole.map(({ run }) => exchange(page, run))
      : empty("chat", agent, chosen.description || "Send a message to begin."),
  );

  const text = textarea("text", {
    rows: 1,
    required: true,
    placeholder: `Message ${agent}`,
    "aria-label": "Message",
  });
  const composer = form(
    async (values, { request_id }) => {
      const { run } = await rpc("executor/StartRun", {
        run_id: request_id,
        target: chosen.target,
        input: values.text,
        session_id,
      });
      if (page.signal.aborted) return;
      if (text.value === values.text) text.value = "";
      history.replaceState(history.state, "", href("chat", { agent, session: session_id }));
      thread.querySelector(".empty")?.remove();
      thread.append(exchange(page, run));
      toEnd();
    },
    h(".composer", text, h("button.primary", "Send")),
  );
  text.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    composer.requestSubmit();
  });
  page.onShown = () => {
    toEnd();
    text.focus({ preventScroll: true });
  };

  const options = targets.map(({ target }) => [targetName(target), targetName(target)]);
  const picker = select("agent", options, agent, {
    "aria-label": "Agent",
    onchange: ({ target }) => go("chat", { agent: target.value }),
  });
  return frame(
    page,
    {
      title: "Chat",
      about: ABOUT,
      actions: [
        picker,
        h("a.button", { href: href("chat", { agent, new: newId().slice(0, 6) }) }, "New chat"),
      ],
    },
    h(".chat", h(".conversation", thread, composer), conversations(recent.runs, session_id)),
  );
}

const toEnd = () => scrollTo(0, document.documentElement.scrollHeight);

/** Follows what is added, unless the reader has scrolled up. */
function following(change) {
  const atEnd = innerHeight + scrollY > document.documentElement.scrollHeight - 80;
  change();
  if (atEnd) toEnd();
}

function conversations(runs, open) {
  const sessions = Map.groupBy(
    runs.filter((run) => run.session_id.startsWith(PREFIX)),
    (run) => run.session_id,
  );
  const row = ([id, [latest, ...before]]) => {
    const agent = targetName(latest.target);
    return h(
      "a.row",
      { href: href("chat", { agent, session: id }), "aria-current": id === open && "true" },
      h(".clip", (before.at(-1) ?? latest).input),
      muted(agent, " · ", when(latest.create_time)),
    );
  };
  return (
    sessions.size > 0 &&
    h("aside", h("h2", "Recent"), h(".list.plain", [...sessions].slice(0, 12).map(row)))
  );
}

function exchange(page, first) {
  const [reply, footer] = [h("div"), h(".stack")];
  const decisions = decisionList(page);
  const runLink = h("a.muted", { href: href(["runs", first.run_id]) }, "View run");
  let [run, draft] = [first, ""];
  const drawDraft = oncePerFrame(
    () => hasEnded(run) || page.signal.aborted || following(() => fill(reply, markdown(draft))),
  );
  const stop = button(
    "Stop",
    () => rpc("executor/CancelRun", { run_id: run.run_id }).catch(report),
    "quiet",
  );
  const working = (state, label) =>
    fill(footer, h(".actions", status(state, label), stop, runLink));
  const report = (error) => fill(footer, problem(error));

  function show() {
    decisions.show(run.waiting);
    if (!hasEnded(run))
      return run.status === "suspended"
        ? working("suspended", "Waiting for a person")
        : working("running", "Working");
    fill(reply, markdown(run.output, run.citations));
    fill(
      footer,
      run.status === "failed" && problem(run.error),
      run.status === "cancelled" && muted("Stopped"),
      sources(page, run.citations),
      h(".actions", feedback(run), runLink),
    );
  }

  function take({ delta, event, run: latest }) {
    if (latest) {
      run = latest;
      following(show);
    } else if (delta || event.model_failed) {
      draft = delta ? (delta.reset ? "" : draft) + delta.text : "";
      drawDraft();
    } else if (event.model_replied) {
      const calls = event.model_replied.completion.message.parts.flatMap(
        (part) => part.tool_call?.name ?? [],
      );
      if (calls.length) working("running", `Using ${calls.join(", ")}`);
    } else if (event.waiting_decided) {
      decisions.show(run.waiting.filter((item) => item.id !== event.waiting_decided.id));
      working("running", "Working");
    }
  }

  show();
  if (!hasEnded(run)) {
    const onBreak = () => working("suspended", "Reconnecting");
    watchRun(run.run_id, run.last_sequence, take, { signal: page.signal, onBreak }).catch(report);
  }
  return h(".exchange", h(".said", run.input), h(".reply.stack", reply, decisions.element, footer));
}

function sources(page, citations) {
  const source = ({ id, number, title }) => {
    const label = [h("span.cite", number), title || id];
    const [, base, document] = id.match(/^([^/]+)\/(.*)$/s) ?? [];
    return base && hasRole("operator")
      ? button(label, () => showDocument(page, base, document), "source")
      : h("span.source", label);
  };
  return citations.length > 0 && h(".actions", citations.map(source));
}
