// A tool server for Onceward: a ledger of refunds in a file, with a reconciler.
//
//   npm run tool-server -- [PORT] [LEDGER]

import { appendFileSync, existsSync, readFileSync } from "node:fs";
import { createServer } from "node:http2";
import type { AddressInfo } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";

import type { ServiceImpl } from "@connectrpc/connect";
import { connectNodeAdapter } from "@connectrpc/connect-node";

import { Effect } from "../gen/onceward/api/executor/v1/call_pb.ts";
import { ToolService } from "../gen/onceward/api/tool/v1/service_pb.ts";

const [port = "50061", ledger = "refunds.jsonl"] = process.argv.slice(2);
// Set this to have time to kill an executor between a refund and its answer.
const answerDelayMs = Number(process.env.ANSWER_DELAY_MS ?? 0);

type Refund = { key: string; tenant: string; order_id: string; amount: number };

function refunds(): Refund[] {
  const lines = existsSync(ledger) ? readFileSync(ledger, "utf8").split("\n") : [];
  return lines.filter(Boolean).map((line) => JSON.parse(line));
}

function schema(properties: Record<string, object>): Uint8Array {
  const required = Object.keys(properties);
  return Buffer.from(
    JSON.stringify({ type: "object", properties, required, additionalProperties: false }),
  );
}

const receipt = (refund: Refund) => ({ text: `Refunded ${refund.amount} on ${refund.order_id}.` });

const tools: ServiceImpl<typeof ToolService> = {
  listTools: () => ({
    tools: [
      {
        name: "list_refunds",
        description: "Lists the amounts refunded on an order.",
        parameters: schema({ order_id: { type: "string" } }),
        effect: Effect.READ,
      },
      {
        name: "refund",
        description: "Refunds part or all of an order.",
        parameters: schema({ order_id: { type: "string" }, amount: { type: "number" } }),
        effect: Effect.WRITE,
        reconciles: true,
        approval: "args.amount > 100",
      },
    ],
  }),

  async callTool({ attempt }) {
    const { tool, tenant, idempotencyKey: key, arguments: encoded } = attempt!;
    const { order_id, amount } = JSON.parse(Buffer.from(encoded).toString());
    if (tool === "list_refunds") {
      const made = refunds().filter((one) => one.tenant === tenant && one.order_id === order_id);
      const text = JSON.stringify(made.map((one) => one.amount));
      return { outcome: { case: "result", value: { text } } };
    }
    if (tool !== "refund" || !(amount > 0)) {
      return { outcome: { case: "refusal", value: "Only an amount above zero can be refunded." } };
    }
    // The key is stored in the same write as the effect, which is what makes it findable.
    const refund = { key, tenant, order_id, amount };
    appendFileSync(ledger, JSON.stringify(refund) + "\n", { flush: true });
    await sleep(answerDelayMs);
    return { outcome: { case: "result", value: receipt(refund) } };
  },

  reconcileCall({ attempt }) {
    const refund = refunds().find((one) => one.key === attempt!.idempotencyKey);
    return refund
      ? { finding: { case: "happened", value: receipt(refund) } }
      : { finding: { case: "didNotHappen", value: true } };
  },
};

const server = createServer(
  connectNodeAdapter({ routes: (router) => router.service(ToolService, tools) }),
);
server.listen(Number(port), "127.0.0.1", () => {
  console.error(`Serving tools on 127.0.0.1:${(server.address() as AddressInfo).port}`);
});
