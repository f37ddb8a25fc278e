"""Has the database narrow down where a name is in the ledgers, so that few of their rows are read."""

import json
from collections.abc import Collection, Iterable
from datetime import datetime

from airflow.models.asset_state_store import AssetStateStoreModel as Row
from sqlalchemy import or_, select
from sqlalchemy.orm import Session

from airflow_lakeflow_triggers.watching.ledger import CHANGES_PREFIX, RUN_PREFIX, runs_among

# The database scans the records once for each. With more, it is quicker to read them all.
_FEW_PARTS = 20


def parts_holding(
    session: Session, ledgers: Collection[int], texts: Iterable[str], limit: int | None = None
) -> list[tuple[int, str]]:
    """
    Return the ledger and the key of each part that holds every text, in either letter case, newest first.

    :param ledgers: The ids of their assets.
    """
    query = select(Row.asset_id, Row.key).where(
        Row.asset_id.in_(ledgers),
        Row.key.startswith(CHANGES_PREFIX),
        *(Row.value.icontains(json.dumps(text)[1:-1], autoescape=True) for text in texts),
    )
    rows = session.execute(query.order_by(Row.updated_at.desc()).limit(limit))
    return [(ledger, key) for ledger, key in rows]


def runs_having(session: Session, ledger: int, parts: set[str]) -> dict[str, datetime]:
    """Return the ``run_after`` of each part's run, if it has one. A part does not know it."""
    if not parts:
        return {}
    records = select(Row.key, Row.value).where(Row.asset_id == ledger, Row.key.startswith(RUN_PREFIX))
    if len(parts) <= _FEW_PARTS:
        mentions = (Row.value.contains(json.dumps(part), autoescape=True) for part in parts)
        records = records.where(or_(*mentions))
    times: dict[str, datetime] = {}
    for key, value in session.execute(records):
        its_parts = {part["key"] for entry in json.loads(value)["entries"] for part in entry["parts"]}
        if wanted := its_parts & parts:
            times.update({part: run_after for _, run_after in runs_among([key]) for part in wanted})
    return times
