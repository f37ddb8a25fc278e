"""
The scheduler's half of the receipt chain, applied in the transaction that creates runs.

A batch is taken only if it builds on the current receipt, and taking it replaces that receipt. So of all
the batches built on one receipt, by any number of watchers and however often each is sent, exactly one
is taken, and only that one moves the cursor.
"""

from collections.abc import Callable, Iterable

from airflow_lakeflow_triggers.stored import Transaction
from airflow_lakeflow_triggers.watching.batches import BATCH_PREFIX, LAYER_PREFIX, RECEIPT_KEY, Batch, Receipt


def commit(state: Transaction, proposed: Iterable[str], take: Callable[[Batch], None]) -> bool:
    """
    Take the batches that continue the chain, in order, delete what is spent, and say whether any was taken.

    :param proposed: The keys of the batches.
    :param take: Moves a batch's changes to the ledger.
    """
    receipt = first = Receipt.of(state.get(RECEIPT_KEY))
    keys = [*state.keys(BATCH_PREFIX), *state.keys(LAYER_PREFIX)]
    stored = set(keys)
    by_parent: dict[str | None, Batch] = {}
    for key in dict.fromkeys(proposed):
        if key not in stored:
            continue
        batch = Batch.parse(state.get(key))
        if stored >= batch.receipt.layer_keys | {part.key for part in batch.parts}:
            by_parent.setdefault(batch.parent, batch)
        else:
            state.delete(key)  # State was cleared under it. Its watcher finds it gone, and starts over.
    while receipt.id in by_parent:
        batch = by_parent.pop(receipt.id)
        take(batch)
        receipt = batch.receipt
    if receipt is not first:
        state.set(RECEIPT_KEY, receipt.to_json())
        for key in receipt.garbage(keys):
            state.delete(key)
    return receipt is not first
