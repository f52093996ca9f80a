// Starts a run, watches it, approves its refund, and reads a typed error.
//
//   npm run client -- [RUN_ID]

import { randomUUID } from "node:crypto";

import { RunStatus } from "../gen/onceward/api/executor/v1/run_pb.ts";
import { Verdict, WaitingKind } from "../gen/onceward/api/executor/v1/waiting_pb.ts";
import { connect, failureOf, patiently, watch } from "./onceward.ts";

const { ONCEWARD_ADDRESS = "127.0.0.1:7433", ONCEWARD_TOKEN } = process.env;
const executor = connect(ONCEWARD_ADDRESS, ONCEWARD_TOKEN);
const runId = process.argv[2] ?? randomUUID();
let seen = 0n;

/** Prints the events that are new since the last time, and returns the run once it is at rest. */
async function follow() {
  for await (const step of watch(executor, runId, seen)) {
    if (step.case === "run") return step.value;
    if (step.case === "event") {
      seen = step.value.sequence;
      console.log(`event ${seen}: ${step.value.kind.case}`);
    }
  }
  throw new Error("The stream ended before the run came to rest.");
}

await patiently(() => executor.startRun({ runId, input: "Please refund order A-1002" }));

let run = await follow();
while (run.waiting[0]?.kind === WaitingKind.APPROVAL) {
  const { id, digest, tool, arguments: json } = run.waiting[0];
  console.log(`approving ${tool} ${Buffer.from(json)}`);
  // With the digest, the approval covers exactly the call that was shown.
  await patiently(() => executor.decide({ id, digest, verdict: Verdict.APPROVED }));
  run = await follow();
}
console.log(`${RunStatus[run.status].toLowerCase()}: ${run.error?.message ?? run.output}`);

try {
  await executor.startRun({ runId, input: "Something else, under the same id" });
} catch (error) {
  const failure = failureOf(error);
  if (!failure) throw error;
  console.log(`refused: ${failure.kind}, retryable: ${failure.retryable}`);
}
