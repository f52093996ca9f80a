// What any client needs beside the generated stubs: a token, typed errors, and reconnecting.

import { setTimeout as sleep } from "node:timers/promises";

import { type Client, Code, ConnectError, createClient } from "@connectrpc/connect";
import { createGrpcTransport } from "@connectrpc/connect-node";

import { type Error as Failure, ErrorSchema } from "../gen/onceward/api/common/v1/error_pb.ts";
import { ExecutorService } from "../gen/onceward/api/executor/v1/service_pb.ts";

export type Executor = Client<typeof ExecutorService>;

const PATIENCE_MS = 60_000;
const PAUSE_MS = 250;

export function connect(address: string, token?: string): Executor {
  const transport = createGrpcTransport({
    baseUrl: address.includes("://") ? address : `http://${address}`,
    interceptors: [
      (next) => (request) => {
        if (token) request.header.set("authorization", `Bearer ${token}`);
        return next(request);
      },
    ],
  });
  return createClient(ExecutorService, transport);
}

/** The error as Onceward described it. There is none where only the connection failed. */
export function failureOf(error: unknown): Failure | undefined {
  return ConnectError.from(error).findDetails(ErrorSchema)[0];
}

// Node reports a lost connection under any of these, depending on when it was lost.
const LOST = [Code.Unavailable, Code.Aborted, Code.Canceled, Code.Internal];

/** Waits if the call is worth repeating, and otherwise throws its error. */
async function pauseAfter(error: unknown, failingSince: number): Promise<void> {
  const failure = failureOf(error);
  const passing = failure ? failure.retryable : LOST.includes(ConnectError.from(error).code);
  if (!passing || Date.now() - failingSince > PATIENCE_MS) throw error;
  await sleep(PAUSE_MS + 1000 * Number(failure?.retryAfter?.seconds ?? 0));
}

/** Repeats a call until it is answered. That is safe for any request that carries its own id. */
export async function patiently<T>(call: () => Promise<T>): Promise<T> {
  for (const since = Date.now(); ; ) {
    try {
      return await call();
    } catch (error) {
      await pauseAfter(error, since);
    }
  }
}

/** Each event once and in order, across broken connections. The last step is the run at rest. */
export async function* watch(executor: Executor, runId: string, afterSequence = 0n) {
  let failingSince: number | undefined;
  for (;;) {
    try {
      for await (const { kind } of executor.watchRun({ runId, afterSequence })) {
        failingSince = undefined;
        if (kind.case === "event") afterSequence = kind.value.sequence;
        yield kind;
      }
      return;
    } catch (error) {
      await pauseAfter(error, (failingSince ??= Date.now()));
    }
  }
}
