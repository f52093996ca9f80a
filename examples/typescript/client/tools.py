from pathlib import Path

from onceward import tool


@tool
def refund(order_id: str, amount: float) -> str:
    """Pays money back to the customer."""
    with Path("refunds.txt").open("a") as ledger:
        ledger.write(f"{order_id} {amount:.2f}\n")
    return f"Refunded ${amount:.2f}."
