"""A shop whose bank pays out every refund that it is sent, even the same one twice."""

import json
import time
from pathlib import Path

from onceward import DidNotHappen, Happened, ToolContext, ToolError, tool

ORDERS = {"A-1001": {"item": "kettle", "total": 49.0, "status": "delivered"}}
BANK = Path("bank.jsonl")


@tool(effect="read")
def lookup_order(order_id: str) -> dict:
    """Finds an order by its id."""
    if order_id not in ORDERS:
        raise ToolError(f"There is no order {order_id}.")
    return ORDERS[order_id]


@tool(timeout=10)
def refund(order_id: str, amount: float, context: ToolContext) -> str:
    """Pays money back to the customer's card.

    Args:
        order_id: The order to refund.
        amount: In dollars, up to the order's total.
    """
    if not 0 < amount <= lookup_order(order_id)["total"]:
        raise ToolError("The amount must be above zero, and at most the order's total.")
    with BANK.open("a") as bank:
        print(json.dumps({"reference": context.idempotency_key, "amount": amount}), file=bank)
    time.sleep(2)  # The money has moved, and the bank is slow to say so.
    return f"Refunded ${amount:.2f}."


@refund.reconciler
def find_refund(context: ToolContext) -> Happened | DidNotHappen:
    for payment in map(json.loads, BANK.read_text().splitlines() if BANK.exists() else []):
        if payment["reference"] == context.idempotency_key:
            return Happened(f"Refunded ${payment['amount']:.2f}.")
    return DidNotHappen()
