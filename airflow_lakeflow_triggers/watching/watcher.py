"""A watcher: a proposer that is replaced whenever it fails, its report, and its alarms. It never fails silently."""

from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime, timedelta

from airflow_lakeflow_triggers.calendars.spans import back_off
from airflow_lakeflow_triggers.stored import StateError
from airflow_lakeflow_triggers.watching import rules
from airflow_lakeflow_triggers.watching.expectations import Expectations, Overdue
from airflow_lakeflow_triggers.watching.health import Health, Reporter, storable
from airflow_lakeflow_triggers.watching.ledger import Summary
from airflow_lakeflow_triggers.watching.messages import Alarm, Message, Nudge, Resending
from airflow_lakeflow_triggers.watching.proposer import Assignment, Proposer, StaleError, Turn
from airflow_lakeflow_triggers.watching.tracker import Surroundings, labels_of, places_of

ALARM_AFTER = timedelta(minutes=15)
"""How long something must fail without a break before a run fails to say so."""

_ITSELF = "the watcher"
_FIRST_RETRY = timedelta(seconds=1)


class Watcher:
    """Watches the places of one asset, a step at a time."""

    def __init__(self, assignment: Assignment, surroundings: Surroundings) -> None:
        self._job = assignment
        self._around = surroundings
        self._labels = labels_of(places_of(assignment.specs))
        self._reporter = Reporter(
            assignment.store,
            "; ".join(spec.describe() for spec in assignment.specs),
            surroundings.connections.redact,
        )
        self._running: tuple[Proposer, Expectations] | None = None
        self._failures = 0
        self._nudging: Resending | None = Resending()
        self._sounding: dict[tuple[str, datetime], Resending | None] = {}

    def step(self) -> Turn:
        """Do what is due. This raises only if even a report cannot be saved."""
        clock = self._around.clock
        try:
            turn = self._step()
        except StaleError:
            self._running = None
            return Turn(clock())
        except Exception as error:
            self._running = None
            turn = Turn(clock() + back_off(_FIRST_RETRY, self._failures, rules.SLOWEST_POLL), has_failed=True)
            self._failures += 1
            if isinstance(error, StateError) and self._failures == 1:
                return turn  # Another watcher's commit may just have swept what this one was reading.
            health = self._reporter.report(clock(), {_ITSELF: error}, self._labels.values())
            turn.messages += self._sound(self._alarms(health, (), clock()), clock())
            return turn
        if self._is_under_way:
            self._failures = 0
        return turn

    @property
    def _is_under_way(self) -> bool:
        """Whether each place has been tried. Until then, a step that works does not show that a fault has gone."""
        followers = self._running[0].tracker.followers.values() if self._running else ()
        return all(each.last_look or each.error for each in followers)

    def _step(self) -> Turn:
        clock = self._around.clock
        if self._running is None:
            earlier = self._reporter.earlier
            proposer = Proposer(self._job, self._around, earlier.reported_at if earlier else None)
            self._running = (
                proposer,
                Expectations(proposer.tracker.triggers.values(), self._job.store, self._job.ledger, clock()),
            )
        proposer, expectations = self._running
        turn = proposer.look()
        overdue = expectations.observe(clock())
        proposer.propose(turn, check_state=self._reporter.is_due(clock()))

        followers, now = proposer.tracker.followers.values(), clock()
        untried = [self._labels[each.place] for each in followers if not each.last_good_look]
        health = self._reporter.report(
            now,
            proposer.tracker.errors,
            untried if self._is_under_way else [*untried, _ITSELF],
            last_good_poll=max(filter(None, (each.last_good_look for each in followers)), default=None),
            overdue=storable(" ".join(each.reason for each in overdue)) or None,
            held=turn.held,
            waiting_for=turn.waiting_for,
            holds=turn.holds,
            missing=proposer.tracker.missing,
            unmatched=[look.poll.unmatched for look in turn.looks],
        )
        turn.messages += self._sound(self._alarms(health, overdue, now), now)
        turn.messages += self._nudge(now)
        return turn

    def _alarms(self, health: Health, overdue: Iterable[Overdue], now: datetime) -> Iterator[Alarm]:
        job = self._job
        for since in sorted(health.failing_since.values()):
            if health.error and now - since >= ALARM_AFTER:
                reason = f"Nothing has been watched since {since:%Y-%m-%d %H:%M:%S} UTC. Cannot watch {health.error}"
                # The reason names all that is failing by now, so ten tables behind one connection are one alarm.
                yield Alarm(
                    sender=job.sender, cause=job.asset, since=since, covers=ALARM_AFTER, reason=reason
                )
        for each in overdue:
            yield Alarm(
                sender=job.sender,
                cause=f"{job.asset} {each.key}",
                since=each.due,
                reason=storable(each.reason),
            )

    def _sound(self, alarms: Iterable[Alarm], now: datetime) -> list[Message]:
        """Return the alarms that are due to be sent, as the ledger does not show them yet."""
        current = {(alarm.cause, alarm.since): alarm for alarm in alarms}
        self._sounding = {incident: self._sounding.get(incident, Resending()) for incident in current}
        due = [incident for incident, sending in self._sounding.items() if sending and sending.is_due(now)]
        raised: Mapping[str, datetime] = Summary.read(self._job.ledger).alarms if due else {}
        messages: list[Message] = []
        for cause, since in due:
            if cause in raised and raised[cause] >= since:
                self._sounding[cause, since] = None
            else:
                messages.append(current[cause, since])
        return messages

    def _nudge(self, now: datetime) -> list[Message]:
        """After an edit, have the scheduler try the new condition on what waits in the ledger."""
        if self._nudging is None or not self._nudging.is_due(now):
            return []
        summary = Summary.read(self._job.ledger)
        if summary.pending and summary.condition.digest != self._job.condition:
            return [Nudge(sender=self._job.sender)]
        self._nudging = None
        return []
