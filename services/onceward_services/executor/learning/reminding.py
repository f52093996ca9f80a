"""Keeps an agent's instructions and standing corrections before its model."""

from onceward.api.executor.v1.call_pb2 import Receipt
from onceward_services.executor.agents.aids import Aid
from onceward_services.executor.learning.standing import (
    NO_CORRECTIONS,
    ORIGIN,
    RECEIPT,
    Standing,
    notice,
)


class Reminders(Aid):
    """Appends whatever the conversation lacks, so its prefix never changes."""

    _told: Standing = NO_CORRECTIONS
    _told_in: object = None
    """The list of messages, which is a new one after a compaction."""

    def instructions(self) -> str:
        return self.agent.agents_md.text if self.agent.agents_md else ""

    async def before_model(self) -> None:
        standing, history = self.run.corrections, self.history
        if standing is self._told and history.messages is self._told_in:
            return
        self._told, self._told_in = standing, history.messages
        if any(receipt_id.startswith(RECEIPT) for receipt_id in history.receipts):
            self._tell_difference(standing)
        elif standing.text:
            self.tell(standing.text, ORIGIN, standing.receipts)

    def _tell_difference(self, standing: Standing) -> None:
        held, current = self.history.receipts, {receipt.id for receipt in standing.receipts}
        news = [
            (receipt, line + (" (This replaces what it said before.)" * (receipt.id in held)))
            for receipt, line in zip(standing.receipts, standing.lines, strict=True)
            if not self.history.holds(receipt)
        ] + [
            (Receipt(id=name), f"- {name.removeprefix(RECEIPT)} is withdrawn.")
            for name, receipt in held.items()
            if name.startswith(RECEIPT) and receipt.version and name not in current
        ]
        if news:
            self.tell(notice([line for _, line in news]), ORIGIN, [receipt for receipt, _ in news])
