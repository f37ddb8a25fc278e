"""Options that every data trigger has, whatever it watches."""

import json
from collections.abc import Mapping, Sequence
from datetime import timedelta
from functools import cached_property
from hashlib import sha256
from importlib import import_module
from pkgutil import resolve_name
from typing import Any, ClassVar, Literal, NamedTuple

from pydantic import Field

from airflow_lakeflow_triggers.specs.base import PACKAGE, Instant, InstantLike, TriggerSpec
from airflow_lakeflow_triggers.specs.clock import ClockTrigger
from airflow_lakeflow_triggers.specs.deadlines import Deadline
from airflow_lakeflow_triggers.specs.lengths import Duration, DurationLike, Interval
from airflow_lakeflow_triggers.specs.locations import ConnId
from airflow_lakeflow_triggers.specs.options import Option, option


class WatchedPlace(NamedTuple):
    """
    One thing that is watched. It has one source and one cursor, however many of a DAG's triggers watch it.

    :param label: What people call it.
    :param is_absolute: Whether ``location`` says where it is, so that another connection is only another way in.
    """

    conn_id: ConnId | None
    location: str
    label: str
    is_absolute: bool = False


class DataTrigger(TriggerSpec):
    """
    Starts runs when data changes.

    :param conn_id: The Airflow connection that reaches the data.
    :param quiet_period: Wait until nothing has changed for this long.
    :param cooldown: Wait this long after the end of the previous run.
    :param poll_interval: How often to look. By default 5 s, stretching to 60 s as a look gets costly.
    :param since: On the first look, what changed after this moment fires and older data does not. By
        default, five minutes before Airflow first saw the trigger.
    :param max_changes: The most changes that one run takes. The rest follow at once.
    :param max_characters: The most characters that one run's changes take as JSON, unless one alone takes more.
    :param coalesce: Take any backlog as one run, and tell it only the newest change of each table or folder.
    :param expect: When data is due: a duration since the last, or a clock trigger. If it has not come by
        then, one run fails to say so.
    """

    source: ClassVar[str]
    """The function, as ``module:name``, that opens this kind's source. A class that sets it is a new kind."""

    past: ClassVar[Literal["things", "log"] | None] = None
    """How its source can show past changes again: as things that each have a cursor entry, as a log, or not."""

    has_changes: ClassVar[bool] = True
    """Whether runs are told what its source reports."""

    conn_id: ConnId | None = None
    quiet_period: Option[Duration, DurationLike] = option(default=timedelta(0))
    cooldown: Option[Duration, DurationLike] = option(default=timedelta(0))
    poll_interval: Option[Interval | None, DurationLike | None] = option(default=None)
    since: Option[Instant | None, InstantLike | None] = option(default=None)
    max_changes: int = Field(default=1000, ge=1, le=100_000)
    max_characters: int | None = Field(default=None, ge=100)
    coalesce: bool = False
    expect: Option[Deadline | None, DurationLike | ClockTrigger | None] = option(default=None)

    @classmethod
    def kind(cls) -> type[DataTrigger]:
        return next((each for each in cls.__mro__ if "source" in vars(each)), cls)

    def dump(self) -> dict[str, Any]:
        """Return the trigger as plain JSON that :func:`load_trigger` reads in any process."""
        kind = self.kind()
        is_public = kind.__module__.startswith(f"{PACKAGE}.") and hasattr(
            import_module(PACKAGE), kind.__name__
        )
        name = kind.__name__ if is_public else f"{kind.__module__}:{kind.__qualname__}"
        return {"kind": name, "spec": self.to_json()}

    @cached_property
    def key(self) -> str:
        """Name the changes that this selects, whatever its timers and its place in a list."""
        stored = self.dump()
        timers = DataTrigger.model_fields.keys() - {"conn_id"}
        selection = {name: value for name, value in stored["spec"].items() if name not in timers}
        return sha256(json.dumps([stored["kind"], selection], sort_keys=True).encode()).hexdigest()[:12]

    @property
    def places(self) -> Sequence[WatchedPlace]:
        """What this watches."""
        return [WatchedPlace(self.conn_id, self.identity, self.identity)]

    @property
    def reads_assets(self) -> Sequence[str]:
        """Name the assets whose state its source reads. Its DAG must refer to them, or they have none."""
        return ()

    @property
    def conn_ids(self) -> set[str]:
        """The connections that it uses."""
        return {place.conn_id for place in self.places if place.conn_id}

    def lacks(self, changes: Sequence[Mapping[str, Any]]) -> str | None:
        """Say what some held changes wait for, or return ``None`` if they are enough for a run."""
        return None

    @property
    def lull(self) -> timedelta:
        """How long nothing must have changed before what the source has reported may start a run."""
        return self.quiet_period

    @property
    def identity(self) -> str:
        """Name what is watched. A DAG's triggers of one kind and identity share a watcher, and its state."""
        raise NotImplementedError

    @property
    def timeless(self) -> str | None:
        """Name what this fires for that only two looks can show, and no time, if there is such a thing."""
        return None

    @property
    def batch_size(self) -> int:
        """The most changes that one run takes."""
        return self.max_changes

    @property
    def default_active_runs(self) -> int:
        """How many runs may be active at once, unless the DAG says otherwise."""
        return 1


def load_trigger(stored: Mapping[str, Any]) -> DataTrigger:
    """Read what :meth:`DataTrigger.dump` returned."""
    kind: type[DataTrigger] = resolve_name(
        stored["kind"] if ":" in stored["kind"] else f"{PACKAGE}:{stored['kind']}"
    )
    return kind.model_validate(stored["spec"])
