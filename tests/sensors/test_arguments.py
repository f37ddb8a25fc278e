"""Sensors take their options as any operator does."""

from datetime import timedelta

import pytest
from airflow.sdk import DAG, ObjectStoragePath
from airflow.serialization.serialized_objects import DagSerialization

from airflow_lakeflow_triggers import FileArrival
from airflow_lakeflow_triggers.errors import DefinitionError
from airflow_lakeflow_triggers.sensors import FileArrivalSensor, SqlChangeSensor, TumblingWindowSensor


def files(default_args, **arguments):
    with DAG("dag", default_args=default_args):
        return FileArrivalSensor(task_id="wait", **{"url": "s3://lake/in", **arguments})


def test_default_args_reach_the_sensor_and_its_spec():
    sensor = files(
        {"poke_interval": 600, "conn_id": "aws", "pattern": "*.csv", "min_count": 3, "cooldown": 5}
    )
    assert (sensor.poke_interval, sensor.deferrable) == (600, True)
    assert sensor._spec == FileArrival(
        "s3://lake/in", conn_id="aws", pattern="*.csv", min_count=3, poll_interval=600
    )


@pytest.mark.parametrize(
    ("default_args", "own", "expected"),
    [
        ({}, {}, (True, "poke", 5)),
        ({"mode": "reschedule"}, {}, (False, "reschedule", 60)),
        ({"mode": "reschedule"}, {"mode": "poke"}, (False, "poke", 5)),
        ({"mode": "reschedule"}, {"deferrable": True}, (True, "poke", 60)),
        ({"deferrable": False, "poke_interval": timedelta(minutes=1)}, {}, (False, "poke", 60)),
        ({"poke_interval": 600}, {"poll_interval": "1 minute"}, (True, "poke", 60)),
        ({"poll_interval": 600}, {"poke_interval": 7}, (True, "poke", 7)),
    ],
)
def test_how_a_sensor_waits(default_args, own, expected):
    sensor = files(default_args, **own)
    assert (sensor.deferrable, sensor.mode, sensor.poke_interval) == expected


def test_window_sensor_obeys_default_args():
    with DAG("dag", default_args={"mode": "reschedule", "poke_interval": 600}):
        sensor = TumblingWindowSensor(task_id="wait", external_dag_id="up")
    assert (sensor.deferrable, sensor.mode, sensor.poke_interval) == (False, "reschedule", 600)


def test_mapped_sensor_takes_its_options_through_partial_and_default_args():
    with DAG("dag", default_args={"mode": "reschedule", "conn_id": "aws"}) as dag:
        mapped = FileArrivalSensor.partial(
            task_id="wait", since="2027-01-01", quiet_period=30, ignore_empty=True
        ).expand(url=["s3://lake/a"], min_count=[2])
    assert DagSerialization.from_dict(DagSerialization.to_dict(dag)).task_ids == ["wait"]
    sensor = mapped.unmap({"url": "s3://lake/a", "min_count": 2})
    assert sensor.mode == "reschedule"
    assert sensor._spec == FileArrival(
        "s3://lake/a", conn_id="aws", since="2027-01-01", quiet_period=30, ignore_empty=True, min_count=2
    )


def test_sensor_takes_a_templated_object_storage_path():
    sensor = files({"conn_id": "other"}, url=ObjectStoragePath("s3://aws@lake/{{ ds }}"))
    sensor.render_template_fields({"ds": "2027-01-01"})
    assert sensor._spec == FileArrival("s3://lake/2027-01-01", conn_id="aws")


def test_sensor_for_a_subclass_has_its_defaults():
    class Csv(FileArrival):
        url = "/in"
        pattern = "*.csv"

    class CsvSensor(FileArrivalSensor):
        spec_type = Csv

    trigger = CsvSensor(task_id="wait", dag=DAG("dag")).wake_up_trigger({})
    assert (trigger.kind, trigger.spec) == ("FileArrival", '{"url": "/in", "pattern": ["*.csv"]}')


def test_missing_and_unsuitable_options_are_named():
    with pytest.raises(TypeError, match="missing keyword argument 'conn_id'"):
        SqlChangeSensor(task_id="wait", query="SELECT 1")
    with pytest.raises(DefinitionError, match="expect is about starting runs"):
        files({}, expect="1 hour")
