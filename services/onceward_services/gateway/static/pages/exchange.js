// One message of a chat, and the run that answers it.

import { hasEnded, hasRole, rpc, watchRun } from "../lib/api.js";
import { fill, h, oncePerFrame } from "../lib/dom.js";
import { markdown } from "../lib/markdown.js";
import { href } from "../lib/router.js";
import { button, muted, problem, status } from "../lib/ui.js";
import { feedback } from "../run/actions.js";
import { decisionList } from "../run/decision.js";
import { showDocument } from "./document.js";

/** Returns the element, and a function that keeps it up to date until the run ends. */
export function exchange(page, first) {
  const [reply, footer] = [h("div"), h(".stack")];
  const decisions = decisionList(page);
  const runLink = h("a.muted", { href: href(["runs", first.run_id]) }, "View run");
  let [run, draft] = [first, ""];
  const drawDraft = oncePerFrame(() => hasEnded(run) || fill(reply, markdown(draft)));
  const report = (error) => fill(footer, problem(error));
  const stop = button(
    "Stop",
    () =>
      rpc("executor/CancelRun", { run_id: run.run_id }).then(
        () => hasEnded(run) || fill(stop, "Stopping…"),
        report,
      ),
    "quiet",
  );
  const working = (state, label) =>
    fill(footer, h(".actions", status(state, label), stop, runLink));

  function show() {
    if (run.queued_behind && !hasEnded(run)) return working("queued", "Waiting for its turn");
    decisions.show(run.waiting);
    if (run.status === "suspended") return working("suspended", "Waiting for a person");
    if (!hasEnded(run)) return working("running", "Working");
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
      show();
    } else if (delta || event.model_failed) {
      draft = delta ? (delta.reset ? "" : draft) + delta.text : "";
      drawDraft();
    } else if (event.model_replied) {
      const calls = event.model_replied.completion.message.parts.flatMap(
        (part) => part.tool_call?.name ?? [],
      );
      if (calls.length) working("running", `Using ${calls.join(", ")}`);
    } else if (event.session_opened) {
      working("running", "Working");
    } else if (event.waiting_decided) {
      decisions.show(run.waiting.filter((item) => item.id !== event.waiting_decided.id));
      working("running", "Working");
    }
  }

  show();
  const options = { signal: page.signal, onBreak: () => working("suspended", "Reconnecting") };
  return {
    element: h(
      ".exchange",
      h(".said", run.input),
      h(".reply.stack", reply, decisions.element, footer),
    ),
    watch: () =>
      hasEnded(run) || watchRun(run.run_id, run.last_sequence, take, options).catch(report),
  };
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
