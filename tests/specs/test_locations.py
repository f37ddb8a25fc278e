import json
import traceback

import pytest
from airflow.cli.cli_parser import get_parser
from airflow.sdk import DAG, ObjectStoragePath

from airflow_lakeflow_triggers import FileArrival, ModelUpdate, SqlChange, Table, TableUpdate
from airflow_lakeflow_triggers.errors import DefinitionError
from airflow_lakeflow_triggers.jobs.project import read_project
from airflow_lakeflow_triggers.operators import DeltaChangesOperator
from airflow_lakeflow_triggers.sensors import FileArrivalSensor, TableUpdateSensor
from tests.support import findings, write

SECRET = "hunter2"
LEAKS = [
    f"s3://lake/in?password={SECRET}",
    f"https://host/in?token={SECRET}",
    f"https://host/in#token={SECRET}",
    f"https://{SECRET}@host/in",
    f"https://{SECRET}/x@host/in",
    f"s3://{SECRET}@lake/in",
    f"s3://key:{SECRET}/x@lake/in",
    f"sftp://me:{SECRET}@host/in",
    f"sftp://me%3A{SECRET}@host/in",
    f"sftp://me:2024/{SECRET}@host",
    f"sftp://me:/{SECRET}@host",
    f"zip://a::sftp://me:{SECRET}@host/in",
    f"file://me:{SECRET}@host/in",
    f"smb://host/share;password={SECRET}",
    f"postgresql://me:{SECRET}@host/db",
    f"me:{SECRET}@host.example.org/in",
    f"host=a.b.c password={SECRET}",
    f"DefaultEndpointsProtocol=https;AccountName=shop;AccountKey={SECRET}",
]
FIELDS = {
    "url": FileArrival,
    "conn_id": lambda text: FileArrival("s3://lake/in", conn_id=text),
    "queue": lambda text: FileArrival("s3://lake/in", queue=text),
    "storage_conn_id": lambda text: FileArrival("/Volumes/a/b/c", conn_id="a", storage_conn_id=text),
    "tables": lambda text: TableUpdate(["/a", text], conn_id="a"),
    "catalog": lambda text: Table(name="a.b", catalog=text),
    "sql_conn_id": lambda text: Table(name="a.b", sql_conn_id=text),
    "database": lambda text: SqlChange(text, query="SELECT 1"),
    "model": ModelUpdate,
    "sensor": lambda text: FileArrivalSensor(task_id="a", url=text + "/{{ ds }}"),
    "sensor's conn_id": lambda text: FileArrivalSensor(task_id="a", url="/{{ ds }}", conn_id=text),
    "sensor's queue": lambda text: FileArrivalSensor(task_id="a", url="/in", queue=text),
    "mapped sensor": lambda text: TableUpdateSensor.partial(task_id="a", tables=[text]),
    "feed": lambda text: DeltaChangesOperator(task_id="a", table=text, target="/b"),
    "feed's target": lambda text: DeltaChangesOperator(task_id="a", table="/a", target=text),
    "feed's conn_id": lambda text: DeltaChangesOperator(
        task_id="a", table="/a", target="/b", target_conn_id=text
    ),
}


@pytest.mark.parametrize("field", FIELDS)
def test_secret_is_refused_and_not_repeated(field):
    for leak in LEAKS:
        with pytest.raises(DefinitionError) as error:
            FIELDS[field](leak)
        assert SECRET not in "".join(traceback.format_exception(error.value))


@pytest.mark.parametrize(
    "url",
    [
        "sftp://user@host:2222/path",
        "sftp://[::1]:22/in",
        "sftp:///in",
        "ftp://me@example.org@host/in",
        r"smb://SHOP\me@host/share$/in",
        "abfss://container@account.dfs.core.windows.net/in",
        "abfss://$web@account.dfs.core.windows.net/in",
        "s3://lake/in/day=2027-01-01/hour=06:00/me@example.org",
        "gs://lake/R&D #1/Año",
        "/data/in/at=06:00/me@example.org",
    ],
)
def test_what_a_location_needs_is_allowed(url):
    assert FileArrival(url).url == url


@pytest.mark.parametrize(
    "url",
    [
        "{{ params.folder }}",
        "sftp://{{ a }}@{{ b }}:{{ c }}/in",
        "{% if a %}s3://a{% else %}s3://b{% endif %}",
    ],
)
def test_template_for_a_location_is_allowed(url):
    assert FileArrivalSensor(task_id="a", url=url).url == url


@pytest.mark.parametrize("field", ["url", "conn_id"])
def test_secret_that_a_template_gives_is_never_stored(field):
    sensor = FileArrivalSensor(task_id="a", dag=DAG("dag"), **{"url": "/in", field: "{{ given }}"})
    with pytest.raises(DefinitionError, match=f"FileArrivalSensor: {field}: ") as error:
        sensor.render_template_fields({"given": f"sftp://me:{SECRET}@host/in"})
    assert getattr(sensor, field) == "{{ given }}"
    assert SECRET not in "".join(traceback.format_exception(error.value))


@pytest.mark.parametrize("leak", LEAKS)
def test_probe_does_not_repeat_a_secret(leak, capsys):
    args = get_parser().parse_args(["lakeflow", "probe", leak])
    with pytest.raises(SystemExit) as stop:
        args.func(args)
    said = f"{stop.value}{capsys.readouterr()}"
    assert "could hold a secret" in said
    assert SECRET not in said


@pytest.mark.parametrize(
    ("trigger", "settings"),
    [
        ({"file_arrival": {"url": "LEAK"}}, {}),
        ({"file_arrival": {"url": "/Volumes/a/b/c/?token=" + SECRET}}, {}),
        ({"file_arrival": {"url": "s3://lake/in"}}, {"connections": {"storage": "LEAK"}}),
        ({"file_arrival": {"url": "/Volumes/a/b/c"}}, {"locations": {"/Volumes/a/b/c": "LEAK"}}),
        ({"table_update": {"table_names": ["LEAK"]}}, {}),
        ({"table_update": {"table_names": ["a.b.c"]}}, {"tables": {"a.b.c": "LEAK"}}),
    ],
)
def test_job_file_with_a_secret_is_refused_and_does_not_repeat_it(trigger, settings, tmp_path):
    task = {"task_key": "a", "condition_task": {"op": "EQUAL_TO", "left": "1", "right": "1"}}
    bundle = {"resources": {"jobs": {"job": {"trigger": trigger, "tasks": [task]}}}}
    for leak in LEAKS:
        write(tmp_path / "databricks.yml", json.dumps(bundle).replace("LEAK", leak))
        write(tmp_path / "lakeflow.yml", json.dumps(settings).replace("LEAK", leak))
        found = findings(read_project(tmp_path, {}))
        assert any(each.startswith("invalid") for each in found), leak
        assert SECRET not in str(found)


@pytest.mark.parametrize(
    ("path", "url", "conn_id"),
    [
        (lambda: ObjectStoragePath("s3://aws@lake/in/"), "s3://lake/in", "aws"),
        (lambda: ObjectStoragePath("s3://lake", conn_id="aws") / "in", "s3://lake/in", "aws"),
        (lambda: ObjectStoragePath("gs://lake/in"), "gs://lake/in", "default"),
        (lambda: ObjectStoragePath("sftp://host:22/in"), "sftp://host:22/in", "default"),
        (lambda: ObjectStoragePath("file:///data/in"), "/data/in", "default"),
        (lambda: ObjectStoragePath("/data/in"), "/data/in", "default"),
    ],
)
def test_object_storage_path_is_a_location_and_brings_its_connection(path, url, conn_id):
    files, [table] = FileArrival(path(), conn_id="default"), TableUpdate(path(), conn_id="default").tables
    assert (files.url, files.conn_id) == (url, conn_id)
    assert (table.url, table.conn_id or "default") == (url, conn_id)


def test_object_storage_path_cannot_bring_a_secret():
    for path in (
        ObjectStoragePath("s3://lake/in", secret=SECRET),
        ObjectStoragePath(f"s3://me:{SECRET}@lake"),
    ):
        with pytest.raises(DefinitionError, match="connection") as error:
            FileArrival(path)
        assert SECRET not in str(error.value)
