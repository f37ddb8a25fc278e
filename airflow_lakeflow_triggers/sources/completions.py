"""The runs that end, of a DAG here or of a job in Databricks."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Any

from airflow_lakeflow_triggers.errors import SourceError
from airflow_lakeflow_triggers.sources.base import Change, Cursor, Poll, Position, Source
from airflow_lakeflow_triggers.sources.journal import KEPT_PAGES, PAGE_SIZE, Journal
from airflow_lakeflow_triggers.sources.opening import Get, Opening
from airflow_lakeflow_triggers.sources.stores.base import from_milliseconds
from airflow_lakeflow_triggers.specs.completions import JobCompletion
from airflow_lakeflow_triggers.stored import StateStore, completions_asset

_FORGOTTEN = (
    f"More than {KEPT_PAGES * PAGE_SIZE:,} runs ended before they were seen, and the oldest are left out."
)

# One page. A repair of an older run is seen only if a look falls within it.
_FOLLOWED_RUNS = 25
_UNFINISHED = 0
_ENDED = ("TERMINATED", "SKIPPED", "INTERNAL_ERROR")
_SUCCEEDED = ("SUCCESS", "SUCCESS_WITH_FAILURES")


def open_source(opening: Opening[JobCompletion]) -> Source:
    """Open one DAG's journal, or one job's workspace."""
    spec, connections = opening.spec, opening.connections
    upstream = spec.upstreams[spec.places.index(opening.place)]
    if isinstance(upstream, str):
        return DagSource(upstream, connections.asset_state(completions_asset(upstream)), opening.specs)
    return JobSource(upstream, connections.databricks(opening.place.conn_id or ""), opening.specs)


def _wanted_by(specs: Sequence[JobCompletion], state: str) -> frozenset[str]:
    return frozenset(spec.key for spec in specs if spec.wants(state))


class DagSource:
    """Reports ``{dag_id, run_id, state, completed_at}``."""

    def __init__(self, dag_id: str, store: StateStore, specs: Sequence[JobCompletion]) -> None:
        self._dag_id = dag_id
        self._key = f"dag {dag_id}"
        self._store = store
        self._specs = specs

    def poll(self, cursor: Cursor, since: datetime) -> Poll:
        journal = Journal(self._store)
        position = cursor.get(self._key) or _position(None, 0, since)
        changes = []
        if journal.head:
            # Numbers mean nothing in a journal that is new to this cursor, so there times must do.
            is_known = position["journal"] == journal.head.id
            first, after = position["next"] if is_known else 0, datetime.fromisoformat(position["at"])
            if is_known and first < journal.head.oldest:
                gap = {**self._details(None, None, after), "note": _FORGOTTEN}
                changes.append(Change(self._key, _position(journal.head.id, journal.head.oldest, after), gap))
            newest = after
            for number, (run_id, state, at) in journal.read_from(first):
                newest = max(newest, at)
                position = _position(journal.head.id, number + 1, newest)
                wanted_by = _wanted_by(self._specs, state)
                if wanted_by and (is_known or at > after):
                    changes.append(
                        Change(self._key, position, self._details(run_id, state, at), at, wanted_by)
                    )
        passed = {} if position == cursor.get(self._key) else {self._key: position}
        return Poll(changes, passed, missing=journal.head is None)

    def _details(self, run_id: str | None, state: str | None, at: datetime) -> dict[str, Any]:
        return {"dag_id": self._dag_id, "run_id": run_id, "state": state, "completed_at": at.isoformat()}


def _position(journal_id: str | None, number: int, at: datetime) -> Position:
    return {"version": 1, "journal": journal_id, "next": number, "at": at.isoformat()}


class JobSource:
    """
    Reports ``{job_id, run_id, state, termination_code, completed_at}``.

    Databricks lists runs by when they began, which is not the order in which they end. So the cursor holds the
    start and the end of each of the newest runs, and of any older one that no run has been told of yet.
    """

    def __init__(self, job_id: int, get: Get, specs: Sequence[JobCompletion]) -> None:
        self._job_id = job_id
        self._started_key = f"job {job_id}"
        self._prefix = f"job {job_id} run "
        self._get = get
        self._specs = specs

    def poll(self, cursor: Cursor, since: datetime) -> Poll:
        is_first = self._started_key not in cursor
        known = {key: times for key, times in cursor.items() if key.startswith(self._prefix)}
        starts = sorted((start for start, _ in known.values()), reverse=True)
        floor = starts[_FOLLOWED_RUNS - 1] if len(starts) >= _FOLLOWED_RUNS else 0
        runs = self._first_runs(since) if is_first else self._later_runs(known, floor)
        if not runs and self._get("2.2/jobs/get", {"job_id": self._job_id}) is None:
            raise SourceError("the connection's workspace has no such job. Check its id, and the connection.")

        passed: dict[str, Position] = {self._started_key: 1} if is_first else {}
        noted: dict[str, Position] = {}
        changes: list[Change] = []
        for key, run in sorted(runs.items(), key=lambda item: _end(item[1])):
            position = [run["start_time"], _end(run)]
            if known.get(key) == position:
                continue
            at, state = from_milliseconds(_end(run)), _state(run)
            wanted_by = _wanted_by(self._specs, state)
            if _end(run) == _UNFINISHED or not wanted_by or (is_first and at <= since):
                passed[key] = position
                continue
            # Saved first, so that a restart looks for this run even once newer ones have been passed.
            noted[key] = [run["start_time"], _UNFINISHED]
            changes.append(Change(key, position, self._details(run, state, at), at, wanted_by))
        for key, (start, end) in known.items():
            is_settled = key not in runs or (end != _UNFINISHED and end == _end(runs[key]))
            if start < floor and is_settled:
                passed[key] = None
        return Poll(changes, passed, noted)

    def _first_runs(self, since: datetime) -> dict[str, dict[str, Any]]:
        runs = dict(self._list(active_only="true"))
        for count, (key, run) in enumerate(self._list(), start=1):
            runs[key] = run
            if count > _FOLLOWED_RUNS and from_milliseconds(run["start_time"]) <= since:
                break
        return runs

    def _later_runs(self, known: Cursor, floor: int) -> dict[str, dict[str, Any]]:
        runs = dict(self._list(active_only="true"))
        awaited = [start for start, end in known.values() if end == _UNFINISHED]
        for key, run in self._list(start_time_from=min([floor, *awaited])):
            if run["start_time"] >= floor or key in known or key in runs:
                runs[key] = run
        return runs

    def _list(self, **filters: Any) -> Iterator[tuple[str, dict[str, Any]]]:
        query = {"job_id": self._job_id, "limit": _FOLLOWED_RUNS, **filters}
        page: dict[str, Any] = {}
        while True:
            reply = self._get("2.2/jobs/runs/list", query | page) or {}
            for run in reply.get("runs", ()):
                yield f"{self._prefix}{run['run_id']}", run
            if not reply.get("next_page_token"):
                return
            page = {"page_token": reply["next_page_token"]}

    def _details(self, run: dict[str, Any], state: str, at: datetime) -> dict[str, Any]:
        code = run.get("status", {}).get("termination_details", {}).get("code")
        return {
            "job_id": self._job_id,
            "run_id": run["run_id"],
            "state": state,
            "termination_code": code or run["state"].get("result_state") or run["state"]["life_cycle_state"],
            "completed_at": at.isoformat(),
        }


def _end(run: dict[str, Any]) -> int:
    has_ended = run["state"].get("life_cycle_state") in _ENDED
    return int(run.get("end_time") or run["start_time"]) if has_ended else _UNFINISHED


def _state(run: dict[str, Any]) -> str:
    return "success" if run["state"].get("result_state") in _SUCCEEDED else "failed"
