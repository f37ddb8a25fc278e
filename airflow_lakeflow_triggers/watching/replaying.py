"""
Works out the runs of a replay, from what one watcher's sources hold today.

It takes only what the watcher has already dealt with. Anything ahead of its cursor is still the watcher's to
give, so no change can go to both.
"""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import NamedTuple

from airflow_lakeflow_triggers.calendars.spans import Window
from airflow_lakeflow_triggers.errors import LakeflowError, SourceError
from airflow_lakeflow_triggers.sources.base import BEGINNING, Change, Cursor, Details, Poll
from airflow_lakeflow_triggers.sources.snapshots import ROOT
from airflow_lakeflow_triggers.specs.data import DataTrigger, WatchedPlace
from airflow_lakeflow_triggers.stored import Format2, StateStore, Transaction
from airflow_lakeflow_triggers.watching.batches import LAYER_PREFIX, RECEIPT_KEY, Receipt
from airflow_lakeflow_triggers.watching.cursors import Moves
from airflow_lakeflow_triggers.watching.first_look import Beginnings
from airflow_lakeflow_triggers.watching.health import describe_errors
from airflow_lakeflow_triggers.watching.tracker import Surroundings, Tracker, places_of

_REPLAYED_KEY = "replayed"


class _Replayed(Format2):
    """For each log, the stretches of its baseline that have been given to runs since."""

    logs: dict[str, tuple[Window, ...]] = {}


class ReplayedRun(NamedTuple):
    """The changes of one run, and the key of their trigger."""

    trigger: str
    changes: Sequence[Details]


@dataclass(frozen=True)
class Replay:
    """
    What one watcher's places held in a stretch of time.

    :param missed: Whether it is only what no run was ever given.
    """

    specs: Sequence[DataTrigger]
    surroundings: Surroundings
    span: Window
    missed: bool
    found: dict[WatchedPlace, list[Change]]

    @classmethod
    def find(
        cls,
        specs: Sequence[DataTrigger],
        surroundings: Surroundings,
        store: StateStore,
        span: Window,
        *,
        missed: bool,
    ) -> Replay:
        """Look at the sources."""
        places = list(places_of(specs))
        stored = Receipt.of(store.get(RECEIPT_KEY)).cursors_for(places)
        if unknown := [place.label for place in places if place not in stored]:
            raise LakeflowError(
                f"{unknown[0]} has not had its first look, so it is not known what was run. Unpause the DAG, "
                "and try again once airflow lakeflow status shows a good poll."
            )
        cursors = {place: cursor.load(store) for place, cursor in stored.items()}
        since = span.start - timedelta.resolution
        from_then = [spec.model_copy(update={"since": since}) for spec in specs]
        seen = [place for place, cursor in cursors.items() if cursor.keys() - {ROOT}]
        past = _read(from_then, replace(surroundings, purpose="replay"), {}, since, must_exist=seen)
        if specs[0].past == "things":
            found = {
                place: [each for each in past[place] if cursors[place].get(each.key) == each.position]
                for place in places
            }
        else:
            # Read second, so that a commit which comes meanwhile is in neither or in both.
            ahead = _read(specs, replace(surroundings, purpose="probe"), cursors, BEGINNING)
            found = {place: _without(past[place], ahead[place]) for place in places}
        in_span = {
            place: [each for each in changes if each.at and each.at < span.end]
            for place, changes in found.items()
        }
        return cls(specs, surroundings, span, missed, in_span)

    def runs(self, store: StateStore) -> Iterator[ReplayedRun]:
        """Yield the runs, as today's triggers would cut them. Their timers and minimums do not apply."""
        tracker = Tracker(self.specs, self.surroundings, {}, {})
        for place, changes in self.found.items():
            tracker.followers[place].backlog.add(
                Poll(self._never_run(place, store) if self.missed else changes)
            )
        tracker.release(list(tracker.triggers.values()))
        while tracked := tracker.next_trigger:
            yield ReplayedRun(
                tracked.spec.key, tracker.take(tracked.spec.batch_size, tracked.spec.max_characters).changes
            )

    def record(self, store: Transaction) -> None:
        """Note that runs have been given these changes, as a batch of the watcher's chain would."""
        missed = {place: self._never_run(place, store) for place in self.found}
        if not any(missed.values()):
            return
        if self.specs[0].past == "log":
            logs = dict(_Replayed.parse(store.get(_REPLAYED_KEY) or {}).logs)
            logs.update(
                {
                    place.location: (*logs.get(place.location, ()), self.span)
                    for place in missed
                    if missed[place]
                }
            )
            store.set(_REPLAYED_KEY, _Replayed(logs=logs).to_json())
            return
        moves = {
            place: Moves(given={each.key: each.position for each in changes})
            for place, changes in missed.items()
        }
        before = Receipt.of(store.get(RECEIPT_KEY))
        receipt = before.next(store, moves, fires=True, more=before.more)
        store.set(RECEIPT_KEY, receipt.to_json())
        for key in receipt.garbage(store.keys(LAYER_PREFIX)):
            store.delete(key)

    def _never_run(self, place: WatchedPlace, store: StateStore) -> list[Change]:
        receipt = Receipt.of(store.get(RECEIPT_KEY))
        if self.specs[0].past == "things":
            passed: Cursor = receipt.cursors_for(list(self.found))[place].load_passed(store)
            return [each for each in self.found[place] if passed.get(each.key) == each.position]
        since = Beginnings.read(store).of(self.found, receipt).get(place, BEGINNING)
        replayed = _Replayed.parse(store.get(_REPLAYED_KEY) or {}).logs.get(place.location, ())
        return [
            each
            for each in self.found[place]
            if each.at and each.at <= since and not any(span.start <= each.at < span.end for span in replayed)
        ]


def _read(
    specs: Sequence[DataTrigger],
    surroundings: Surroundings,
    cursors: dict[WatchedPlace, dict[str, object]],
    since: datetime,
    must_exist: Sequence[WatchedPlace] = (),
) -> dict[WatchedPlace, list[Change]]:
    """Return every change that follows some cursors."""
    tracker = Tracker(specs, surroundings, cursors, dict.fromkeys(places_of(specs), since))
    tracker.look()
    while any(follower.is_reading_on for follower in tracker.followers.values()):
        tracker.look()
    if message := describe_errors(tracker.errors, surroundings.connections.redact):
        raise SourceError(f"cannot look at {message}")
    if missing := [place.label for place in must_exist if tracker.followers[place].last_poll.missing]:
        raise SourceError(
            f"{missing[0]} does not exist here, though its watcher has seen it. Run airflow lakeflow replay where "
            "it can be reached, such as on a triggerer's machine."
        )
    return {place: follower.backlog.held for place, follower in tracker.followers.items()}


def _without(changes: Sequence[Change], others: Sequence[Change]) -> list[Change]:
    known = {json.dumps(each.details, sort_keys=True) for each in others}
    return [each for each in changes if json.dumps(each.details, sort_keys=True) not in known]
