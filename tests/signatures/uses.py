"""
Right and wrong uses, for mypy and never to be run.

Each wrong one ignores the very error that it must give. In strict mode, mypy reports an ignore that is not needed.
"""

from datetime import UTC, date, datetime, timedelta
from pathlib import Path
from typing import assert_type
from zoneinfo import ZoneInfo

from airflow.providers.standard.operators.bash import BashOperator
from airflow.sdk import Asset, ObjectStoragePath, XComArg
from dateutil.relativedelta import relativedelta

from airflow_lakeflow_triggers import (
    Continuous,
    Cron,
    FileArrival,
    LakeflowDag,
    ModelUpdate,
    Periodic,
    Recurrence,
    SqlChange,
    Table,
    TableUpdate,
    TumblingWindow,
    WindowDependency,
    changes_as_json,
    dag_changes,
    lakeflow_dag,
)
from airflow_lakeflow_triggers.sensors import FileArrivalSensor, TableUpdateSensor, TumblingWindowSensor
from airflow_lakeflow_triggers.timetables import (
    PeriodicTimetable,
    QuartzTimetable,
    RecurrenceTimetable,
    TumblingWindowTimetable,
)

files = FileArrival(Path("/in"), pattern="*.csv", quiet_period=30, cooldown="15 minutes", events="created")
FileArrival(ObjectStoragePath("s3://lake/in"), pattern=["*.a", "*.b"], since=date(2027, 1, 1), settle=0.5)
FileArrival("/in", events={"created", "deleted"}, expect=Cron("0 0 6 * * ?"), poll_interval=timedelta(1))
TableUpdate(["/a", Path("/b"), Table(Path("/c"), name="c")], condition="ANY_UPDATED", expect="2 hours")
SqlChange("db", table="t", column="id")
ModelUpdate("churn", "MODEL_ALIAS_SET", aliases="champion")
Cron("0 0 6 * * ?", ZoneInfo("Europe/Berlin"), backfill_from="2027-01-01")
Periodic(1, "HOURS")
Continuous(max_back_off=60)
Recurrence.from_oracle("FREQ=DAILY", "2027-01-01", end=datetime(2028, 1, 1, tzinfo=UTC))
window = TumblingWindow("2027-01-01", relativedelta(months=1), depends_on=WindowDependency("up", "-1 day"))

assert_type(files.quiet_period, timedelta)
assert_type(files.pattern, tuple[str, ...])
assert_type(files.url, str)
assert_type(window.start, datetime)

FileArrival()  # type: ignore[call-arg]
FileArrival("/in", "*.csv")  # type: ignore[call-arg]
FileArrival("/in", patern="*.csv")  # type: ignore[call-arg]
FileArrival("/in", quiet_period=[30])  # type: ignore[arg-type]
FileArrival("/in", events="updated")  # type: ignore[arg-type]
TableUpdate("/a", condition="ANY")  # type: ignore[arg-type]
SqlChange(table="t", column="id")  # type: ignore[call-arg]
Cron("0 0 6 * * ?", timezone=1)  # type: ignore[arg-type]
Recurrence.from_oracle("FREQ=DAILY", "2027-01-01", until="2028-01-01")  # type: ignore[call-arg]
TumblingWindow("2027-01-01")  # type: ignore[call-arg]


class TeamArrival(FileArrival):
    team: str = "data"
    per_file: bool = True
    pattern: tuple[str, ...] = ("*.csv",)


class Landing(FileArrival):
    def __init__(self, team: str) -> None:
        super().__init__(f"/in/{team}", quiet_period=30)


TeamArrival("/in", team="sales", quiet_period="1 minute")
Landing("sales")
TeamArrival("/in", team=1)  # type: ignore[arg-type]

QuartzTimetable("0 0 6 * * ?", "UTC", backfill_from="2027-01-01")
PeriodicTimetable("15 minutes", key="orders")
TumblingWindowTimetable(window)
TumblingWindowTimetable("2027-01-01", "1 hour", delay=30)
QuartzTimetable("0 0 6 * * ?", backfill="2027-01-01")  # type: ignore[call-arg]
RecurrenceTimetable.from_adf({}, start="2027-01-01")  # type: ignore[call-arg]
TumblingWindowTimetable("2027-01-01", "1 hour", dealy=30)  # type: ignore[call-overload]

with LakeflowDag("dag", [files, Cron("0 0 6 * * ?")], tags=["a"], max_active_runs=2) as dag:
    assert_type(dag.changes, XComArg)
    FileArrivalSensor(task_id="a", url=Path("/in"), pattern="*.csv", quiet_period="1 minute", retries=2)
    TableUpdateSensor(task_id="b", tables=dag.changes, since="{{ ds }}", mode="reschedule")
    TumblingWindowSensor(task_id="c", external_dag_id="up", offset="-1 day", timeout=60)
    BashOperator(task_id="d", bash_command="true", env={"CHANGES": changes_as_json()})

    FileArrivalSensor(url="/in")  # type: ignore[call-arg]
    FileArrivalSensor(task_id="a", url="/in", patern="*.csv")  # type: ignore[call-arg]
    FileArrivalSensor(task_id="a", url="/in", cooldown=5)  # type: ignore[call-arg]
    FileArrivalSensor(task_id="a", url="/in", mode="defer")  # type: ignore[arg-type]
    TumblingWindowSensor(task_id="c", external_dag_id="up", size=[1])  # type: ignore[arg-type]

LakeflowDag("dag", files, schedule=[Asset("orders")])
LakeflowDag("dag", [files & Asset("orders"), "@daily", timedelta(hours=1), QuartzTimetable("0 0 6 * * ?")])
LakeflowDag("dag", files, max_active_run=2)  # type: ignore[call-arg]
LakeflowDag("dag", files, dagrun_timeout=60)  # type: ignore[arg-type]
LakeflowDag("dag", trigger=3)  # type: ignore[arg-type]


@lakeflow_dag(trigger=files, tags=["a"])
def decorated() -> None:
    assert_type(dag_changes(), XComArg)


assert_type(decorated(), LakeflowDag)
lakeflow_dag(trigger=files, tag="a")  # type: ignore[call-arg]
