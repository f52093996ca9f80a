// Where a workflow's run stands, as a diagram.

import { hasEnded, hasRole } from "../lib/api.js";
import { targetName } from "../lib/format.js";
import { href } from "../lib/router.js";
import { diagram } from "./diagram.js";

/** Returns a function that draws the run as it stands. */
export async function stepsOf(page, { run_id, target }) {
  // A caller may not read the definition, and sees the steps that have begun.
  const pinned = hasRole("approver") && (await page.call("executor/GetDefinition", { run_id }));
  const workflow = pinned && find(pinned.definition.spec.workflows, target.workflow);
  return async (run) => {
    if (!workflow || workflow.type === "graph") {
      const drawn = await page.call("executor/DrawRun", { run_id }).catch((error) => {
        if (error.kind !== "no_graph") throw error;
      });
      if (drawn) return graph(drawn.drawing, run);
    }
    const { runs } = await page.call("executor/ListRuns", {
      parent_run_id: run_id,
      page_size: 1000,
    });
    return composed(workflow, runs.reverse(), run_id);
  };
}

function find(steps = [], id) {
  for (const step of steps) {
    const found = step.id === id && step.type ? step : find(step.steps, id);
    if (found) return found;
  }
}

function graph({ nodes, edges, current }, run) {
  const here = (node) => node.key === current && !hasEnded(run);
  const entered = nodes.filter(
    (node) => node.parent && !edges.some((e) => e.target === node.key && e.kind !== "repeat"),
  );
  return diagram(
    nodes.map((node) => ({
      ...node,
      current: here(node),
      state: here(node) ? run.status : node.outcome,
    })),
    [
      ...edges.map((edge) => ({ ...edge, back: edge.kind === "repeat", taken: edge.matches })),
      ...entered.map((node) => ({ source: node.parent, target: node.key, taken: true })),
    ],
  );
}

/** A child's slot is the place of its step or task in the spec, counted from 1. */
function composed(workflow, children, run_id) {
  const planned = workflow?.tasks ?? workflow?.steps;
  const byId = new Map(children.map((child) => [child.run_id, child]));
  const nodes = (planned ?? children).map((step, at) => {
    const child = planned ? byId.get(`${run_id}~${at + 1}`) : step;
    return {
      key: workflow?.tasks ? step.id : at,
      label: planned ? (step.id ?? step.ref ?? step.workflow) : targetName(step.target),
      state: child?.status,
      current: child && !hasEnded(child),
      link: child && href(["runs", child.run_id]),
      after: step.dependencies ?? (workflow?.type === "sequential" && at ? [at - 1] : []),
    };
  });
  const edges = nodes.flatMap((node) =>
    node.after.map((source) => ({ source, target: node.key, taken: node.state })),
  );
  return nodes.length ? diagram(nodes, edges) : null;
}
