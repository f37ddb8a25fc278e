"""
The scheduler's half of the receipt chain, applied in the transaction that creates runs.

A batch is taken only if it builds on the current receipt, and taking it replaces that receipt. So of all
the batches built on one receipt, by any number of watchers and however often each is sent, exactly one
is taken, and only that one moves the cursor.
"""

from collections.abc import Iterable
from typing import Protocol

from airflow_lakeflow_triggers.stored import StateStore
from airflow_lakeflow_triggers.watching.state import (
    LAYER_PREFIX,
    RECEIPT_KEY,
    Batch,
    parse_receipt,
)


class Transaction(StateStore, Protocol):
    """State that nobody else commits to meanwhile, and whose writes land together or not at all."""

    def keys(self, prefix: str) -> list[str]:
        """List the keys that begin with a prefix."""


def commit(state: Transaction, proposals: Iterable[Batch]) -> list[Batch]:
    """Take the proposals that continue the chain, in order, and drop the layers that nothing can need now."""
    receipt = parse_receipt(state.get(RECEIPT_KEY))
    by_parent: dict[str | None, Batch] = {}
    for batch in proposals:
        by_parent.setdefault(batch.parent, batch)
    taken: list[Batch] = []
    while successor := by_parent.pop(receipt.id, None):
        taken.append(successor)
        receipt = successor.receipt
    if taken:
        state.set(RECEIPT_KEY, receipt.model_dump(mode="json"))
        for key in filter(receipt.makes_garbage_of, state.keys(LAYER_PREFIX)):
            state.delete(key)
    return taken
