"""
An asset's state, read and written in a given database transaction.

Only this puts a receipt in the same transaction as the run that it stands for. The state backend also
has no way to list keys, which tidying needs.
"""

import json
from collections.abc import Sequence
from datetime import datetime
from typing import Any

from airflow.models.asset import AssetModel
from airflow.models.asset_state_store import AssetStateStoreModel as Row
from airflow.state import AssetScope
from airflow.state.metastore import MetastoreBackend
from sqlalchemy import delete, select
from sqlalchemy.orm import Session

_KEYS_PER_QUERY = 500


class SessionStore:
    """One asset's state, within a session."""

    def __init__(self, session: Session, asset_id: int) -> None:
        self._session = session
        self.asset_id = asset_id

    @classmethod
    def named(cls, session: Session, asset: str) -> SessionStore | None:
        """Return the state of the asset with this name, if any DAG has declared it."""
        asset_id = session.scalar(select(AssetModel.id).where(AssetModel.name == asset))
        return None if asset_id is None else cls(session, asset_id)

    def get(self, key: str) -> Any:
        # The column and not the object, which the session might hold from before the DAG's row was locked.
        value = self._session.scalar(select(Row.value).where(Row.asset_id == self.asset_id, Row.key == key))
        return None if value is None else json.loads(value)

    def get_many(self, keys: Sequence[str]) -> dict[str, Any]:
        """Return the values of those of some keys that have one."""
        found = {}
        for first in range(0, len(keys), _KEYS_PER_QUERY):
            query = select(Row.key, Row.value).where(
                Row.asset_id == self.asset_id, Row.key.in_(keys[first : first + _KEYS_PER_QUERY])
            )
            found.update({key: json.loads(value) for key, value in self._session.execute(query)})
        return found

    def set(self, key: str, value: Any) -> None:
        MetastoreBackend().set(
            AssetScope(asset_id=self.asset_id), key, json.dumps(value), session=self._session
        )

    def delete(self, key: str) -> None:
        self._session.execute(delete(Row).where(Row.asset_id == self.asset_id, Row.key == key))

    def keys(self, prefix: str, after: str = "", limit: int | None = None) -> list[str]:
        """List the keys that begin with a prefix, in order: all of them, or some that follow a given one."""
        return [key for key, _ in self.written(prefix, after, limit)]

    def written(self, prefix: str, after: str = "", limit: int | None = None) -> list[tuple[str, datetime]]:
        """List the same keys, each with when it was last written."""
        query = select(Row.key, Row.updated_at).where(
            Row.asset_id == self.asset_id, Row.key.startswith(prefix, autoescape=True), Row.key > after
        )
        return [(key, at) for key, at in self._session.execute(query.order_by(Row.key).limit(limit))]


def most_characters(session: Session) -> int | None:
    """Return the most JSON that one task can hand to the next in this database, if it has a limit."""
    # MySQL sorts whole rows in a buffer of 256 KB, and Airflow sorts the rows that hold XComs.
    return 150_000 if session.get_bind().dialect.name == "mysql" else None
