"""What the first release stored still opens."""

from pkgutil import resolve_name

import pytest
from airflow.serialization.decoders import decode_timetable

import airflow_lakeflow_triggers as lakeflow
from airflow_lakeflow_triggers.sensors import FileArrivalSensor
from airflow_lakeflow_triggers.windows.published import Published
from tests.support import format1

NAMES, SERIALISED = format1("names"), format1("serialised")


def inlets(dag):
    dag.validate()
    return {asset.name: asset.uri for task in dag.tasks for asset in task.inlets}


@pytest.mark.parametrize(("kind", "spec", "name"), NAMES["watchers"])
def test_a_watchers_asset_keeps_its_name(kind, spec, name):
    dag = lakeflow.LakeflowDag("orders", getattr(lakeflow, kind).model_validate(spec))
    assert inlets(dag)[name] == NAMES["uris"][name]


def test_a_published_grid_opens():
    stored = {"version": 1, "window": {"start": "2027-01-01T00:00:00Z", "size": 3600.0}, "problem": None}
    assert Published.model_validate(stored).window == lakeflow.TumblingWindow("2027-01-01", "1 hour")


def test_the_assets_of_windows_and_sensors_keep_their_names():
    window = lakeflow.TumblingWindow("2027-01-01", "1 hour", depends_on=lakeflow.WindowDependency())
    with lakeflow.LakeflowDag("orders", window) as dag:
        FileArrivalSensor(task_id="files", url="/data/in")
    assert inlets(dag).keys() >= {NAMES["windows"], NAMES["sensor"]}


@pytest.mark.parametrize("stored", SERIALISED["timetables"], ids=lambda each: each["description"][:30])
def test_a_serialised_timetable_opens(stored):
    assert decode_timetable(stored["encoded"]).description == stored["description"]


@pytest.mark.parametrize(("path", "arguments"), SERIALISED["triggers"])
def test_a_serialised_trigger_opens(path, arguments):
    again, kept = resolve_name(path)(**arguments).serialize()
    assert again == path
    assert kept.items() >= arguments.items()
