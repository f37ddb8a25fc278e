"""The rows that changed in the commits that fired a run."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from itertools import chain
from operator import itemgetter
from typing import Any

from airflow.sdk import Context
from airflow.sdk.exceptions import AirflowFailException

from airflow_lakeflow_triggers.errors import DefinitionError
from airflow_lakeflow_triggers.hooks.storage import delta_location, without_machine_identity
from airflow_lakeflow_triggers.internals.templated import LocationsOperator
from airflow_lakeflow_triggers.operators.changes import firing
from airflow_lakeflow_triggers.operators.delta_features import require_readable_feed, require_writable
from airflow_lakeflow_triggers.sources.commits import BREAKS, RECREATED, delta_time
from airflow_lakeflow_triggers.specs.base import suggest
from airflow_lakeflow_triggers.specs.tables import Table

CHANGE_TYPES = ("insert", "update_preimage", "update_postimage", "delete")

_PROGRESS_KEY = "delivered"
_CLOCK_SKEW = timedelta(seconds=10)


class DeltaChangesOperator(LocationsOperator):
    """
    Streams a Delta table's change data feed, for exactly the versions that fired the run, and returns the row count.

    Rows have the table's columns, and ``_change_type``, ``_commit_version`` and ``_commit_timestamp``.

    :param table: The table: its URL, or the same ``Table`` as in the trigger.
    :param conn_id: The connection to its storage.
    :param change_types: Which of ``insert``, ``update_preimage``, ``update_postimage`` and ``delete`` to keep.
    :param target: A Delta table to append the rows to, in one commit that a retry does not repeat.
    :param target_conn_id: The connection to that. By default, ``conn_id``.
    :param handler: Or else a function to call with each Arrow record batch. A retry starts again at the
        version that it had not finished.
    :param changes: The commits, such as a ``TableUpdateSensor``'s result. By default, the run's.
    """

    template_fields: Sequence[str] = ("conn_id", "target", "target_conn_id", "changes")
    location_fields = ("target",)

    def __init__(
        self,
        *,
        table: Any,
        conn_id: str | None = None,
        change_types: Sequence[str] = CHANGE_TYPES,
        target: str | None = None,
        target_conn_id: str | None = None,
        handler: Callable[[Any], object] | None = None,
        changes: Any = None,
        **kwargs: Any,
    ) -> None:
        if (target is None) == (handler is None):
            raise DefinitionError("DeltaChangesOperator needs one of target and handler.")
        self.change_types = [change_types] if isinstance(change_types, str) else list(change_types)
        for kind in self.change_types or [""]:
            if kind not in CHANGE_TYPES:
                raise DefinitionError(f'"{kind}" is not a type of change. {suggest(kind, CHANGE_TYPES)}')
        super().__init__(**kwargs)
        self.table = table if isinstance(table, Table) else Table(table)
        if not self.table.url:
            raise DefinitionError(
                f'The feed is read from storage. Give Table(url, name="{self.table.label}").'
            )
        self.conn_id = conn_id or self.table.conn_id
        self.target = target
        self.target_conn_id = target_conn_id
        self.handler = handler
        self.changes = changes

    def execute(self, context: Context) -> int:
        commits = self._commits(context)
        if not (versions := [commit["version"] for commit in commits]):
            self.log.info("This run has no commits to %s.", self.table.label)
            return 0
        url, options = delta_location(self.table.url or "", self.conn_id)
        source = _open(url, options)
        # REPLACE renews the time too, but keeps the history. So look at the table as it was, if in doubt.
        if _is_younger(source, commits[0]) and _is_younger(_open(url, options, versions[0]), commits[0]):
            raise AirflowFailException(f"{self.table.label} has a break in its feed. {BREAKS[RECREATED]}")
        if source.metadata().configuration.get("delta.enableChangeDataFeed", "").lower() != "true":
            name = self.table.name or f"delta.`{url}`"
            raise AirflowFailException(
                f"{self.table.label} has no change data feed. Enable it for later commits with: "
                f"ALTER TABLE {name} SET TBLPROPERTIES (delta.enableChangeDataFeed = true)"
            )
        require_readable_feed(source, self.table.label)
        self._rows = 0
        if self.handler:
            self._hand_over(source, versions, self.handler, context)
        else:
            target = delta_location(self._target_url(), self.target_conn_id or self.conn_id)
            self._append(source, versions, *target)
        return self._rows

    def _commits(self, context: Context) -> list[dict[str, Any]]:
        changes = firing(context).changes if self.changes is None else self.changes
        own = {self.table.label, self.table.url}
        watched = {table.label for table in self._watched() if own & {table.label, table.url}}
        commits = [each for each in changes if each.get("table") in own | watched]
        if changes and not commits and not watched:
            raise AirflowFailException(
                f"These changes are not of {self.table.label}. Pass the table that the trigger or sensor has."
            )
        for commit in commits:
            if "coalesced" in commit:
                raise AirflowFailException(
                    "With coalesce, a run knows only the newest commit. Remove it from the trigger or sensor."
                )
            if commit.get("operation") in BREAKS:
                raise AirflowFailException(f"{self.table.label} has a break in its feed. {commit['note']}")
        return sorted(commits, key=itemgetter("version"))

    def _watched(self) -> Iterator[Table]:
        """Yield the tables of this DAG's triggers and sensors, but for those that a template names."""
        for holder in (*getattr(self.dag, "triggers", ()), *self.dag.tasks):
            given = getattr(holder, "tables", ())
            for each in given if isinstance(given, list | tuple) else [given]:
                with suppress(DefinitionError):
                    yield each if isinstance(each, Table) else Table(each)

    def _batches(self, source: Any, first: int, last: int) -> Iterator[Any]:
        kinds = ", ".join(f"'{kind}'" for kind in self.change_types)
        for batch in source.load_cdf(
            starting_version=first, ending_version=last, predicate=f"_change_type IN ({kinds})"
        ):
            if batch.num_rows:
                self._rows += batch.num_rows
                yield batch

    def _hand_over(
        self, source: Any, versions: list[int], handler: Callable[[Any], object], context: Context
    ) -> None:
        store, max_tries = context["task_state_store"], context["ti"].max_tries
        progress: Any = store.get(_PROGRESS_KEY) or {}
        # Clearing a task raises max_tries, and asks for the rows again. Retrying it does not.
        done = progress["through"] if progress.get("max_tries") == max_tries else -1
        for version in versions:
            if version > done:
                for batch in self._batches(source, version, version):
                    handler(batch)
                store.set(_PROGRESS_KEY, {"version": 1, "max_tries": max_tries, "through": version})

    def _target_url(self) -> str:
        if not (url := Table(self.target).url):
            raise AirflowFailException(f'The target "{self.target}" is a name. Give the URL of its storage.')
        return url

    @without_machine_identity()
    def _append(self, source: Any, versions: list[int], url: str, options: dict[str, str]) -> None:
        from arro3.core import RecordBatchReader
        from deltalake import CommitProperties, DeltaTable, Transaction, write_deltalake

        # Named for the range and not the task alone, so that a failed run can be cleared after later ones.
        mark = Transaction(f"{self.dag_id}/{self.task_id}/{source.metadata().id}/{versions[0]}", versions[-1])
        done = None
        if DeltaTable.is_deltatable(url, options):
            target = DeltaTable(url, storage_options=options)
            require_writable(target, url)
            done = target.transaction_version(mark.app_id)
        if done is not None:
            self.log.info("%s already has versions %d to %d.", url, versions[0], done)
            if not (versions := [each for each in versions if each > done]):
                return
        batches = self._batches(source, versions[0], versions[-1])
        if (first := next(batches, None)) is not None:
            rows = RecordBatchReader.from_batches(first.schema, chain([first], batches))
            properties = CommitProperties(app_transactions=[mark])
            write_deltalake(
                url,
                rows,
                mode="append",
                schema_mode="merge",
                storage_options=options,
                commit_properties=properties,
            )


@without_machine_identity()
def _open(url: str, options: dict[str, str], version: int | None = None) -> Any:
    from deltalake import DeltaTable

    return DeltaTable(url, version, options)


def _is_younger(table: Any, commit: dict[str, Any]) -> bool:
    """Return whether a table was created after a commit, whose version then means other rows."""
    created = delta_time(table.metadata().created_time)
    if created is None or "committed_at" not in commit:  # One that was chosen by hand may have no time.
        return False
    return created > datetime.fromisoformat(commit["committed_at"]) + _CLOCK_SKEW
