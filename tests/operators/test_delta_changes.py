"""On real tables, in a stand-in for Airflow's context."""

import json
from types import SimpleNamespace

import pytest
from airflow.sdk import DAG
from airflow.sdk.exceptions import AirflowFailException
from deltalake import DeltaTable

from airflow_lakeflow_triggers import Table
from airflow_lakeflow_triggers.operators import DeltaChangesOperator
from airflow_lakeflow_triggers.sensors import TableUpdateSensor
from tests.support import append_rows
from tests.watching.world import MemoryStore


@pytest.fixture
def source(tmp_path):
    table = tmp_path / "source"
    append_rows(table, 1, 2, configuration={"delta.enableChangeDataFeed": "true"})
    DeltaTable(table).update({"id": "20"}, predicate="id = 2")
    DeltaTable(table).delete("id = 1")
    append_rows(table, 3)
    return table


def run(source, versions, store=None, operation="WRITE", at="2999-01-01T00:00Z", **options):
    commit = {"table": str(source), "operation": operation, "committed_at": at, "note": "Read it whole."}
    changes = [{**commit, "version": each} for each in versions]
    operator = DeltaChangesOperator(task_id="feed", dag=DAG("dag"), table=source, changes=changes, **options)
    return operator.execute({"task_state_store": store or MemoryStore(), "ti": SimpleNamespace(max_tries=1)})


def rows(table):
    return sorted(
        (row["_commit_version"], row["_change_type"], row["id"])
        for row in DeltaTable(table).to_pyarrow_table(engine="datafusion").to_pylist()
    )


def test_only_the_fired_versions_are_written_and_only_once_in_any_order(source, tmp_path):
    options = {"target": str(tmp_path / "audit"), "change_types": ["update_postimage", "delete", "insert"]}
    assert [run(source, versions, **options) for versions in ([3], [1, 2], [1, 2], [3])] == [1, 2, 0, 0]
    assert rows(tmp_path / "audit") == [(1, "update_postimage", 20), (2, "delete", 1), (3, "insert", 3)]


def test_longer_range_from_the_same_start_adds_only_its_new_versions(source, tmp_path):
    assert [run(source, versions, target=str(tmp_path / "audit")) for versions in ([2], [2, 3])] == [1, 1]
    assert rows(tmp_path / "audit") == [(2, "delete", 1), (3, "insert", 3)]


def after_a_sensor(source, **options):
    with DAG("dag"):
        sensor = TableUpdateSensor(task_id="wait", since="2020-01-01", **options)
        changes = sensor.poke({"run_id": "a"}).xcom_value
        operator = DeltaChangesOperator(task_id="feed", table=source, changes=changes, handler=id)
    return operator.execute({"task_state_store": MemoryStore(), "ti": SimpleNamespace(max_tries=1)})


def test_sensors_changes_are_matched_by_url_and_refused_if_they_are_not_all_of_that_table(source, tmp_path):
    append_rows(other := tmp_path / "other")
    assert after_a_sensor(source, tables=Table(source, name="orders")) == 6
    assert (
        after_a_sensor(tmp_path / "quiet", tables=[other, tmp_path / "quiet"], condition="ANY_UPDATED") == 0
    )
    with pytest.raises(AirflowFailException, match="These changes are not of"):
        after_a_sensor(source, tables=other)
    with pytest.raises(AirflowFailException, match="With coalesce"):
        after_a_sensor(source, tables=source, coalesce=True)


def test_retry_of_a_handler_starts_at_the_unfinished_version(source):
    store, seen, failures = MemoryStore(), [], [RuntimeError()]

    def handler(batch):
        versions = batch["_commit_version"].to_pylist()
        if versions == [2] and failures:
            raise failures.pop()
        seen.extend(versions)

    with pytest.raises(RuntimeError):
        run(source, [0, 1, 2, 3], store, handler=handler)
    run(source, [0, 1, 2, 3], store, handler=handler)
    assert seen == [0, 0, 1, 1, 2, 3]


def test_table_without_a_feed_gets_the_statement_that_enables_it(tmp_path):
    append_rows(tmp_path)
    with pytest.raises(
        AirflowFailException,
        match=r"ALTER TABLE delta.`.*` SET TBLPROPERTIES \(delta.enableChangeDataFeed = true\)",
    ):
        run(tmp_path, [0], handler=print)


def test_break_in_the_history_fails(source):
    with pytest.raises(AirflowFailException, match="has a break in its feed"):
        run(source, [3], operation="LOG CLEANED", handler=print)


def test_table_that_was_recreated_since_the_run_fired_fails(source):
    with pytest.raises(AirflowFailException, match="replaced by another"):
        run(source, [1], at="2020-01-01T00:00Z", handler=print)


def with_feature(table, feature, reading=False):
    """Commit a protocol that names a feature, as Spark would. deltalake cannot add these itself."""
    readers = ["timestampNtz", feature] if reading else ["timestampNtz"]
    writers = list({*readers, feature, "changeDataFeed", "domainMetadata"})
    protocol = {
        "minReaderVersion": 3,
        "minWriterVersion": 7,
        "readerFeatures": readers,
        "writerFeatures": writers,
    }
    version = DeltaTable(table).version() + 1
    (table / "_delta_log" / f"{version:020}.json").write_text(json.dumps({"protocol": protocol}))


@pytest.mark.parametrize("feature", ["typeWidening", "variantShredding-preview"])
def test_feature_with_which_the_feed_cannot_be_read_is_named(source, feature):
    with_feature(source, feature, reading=True)
    with pytest.raises(AirflowFailException, match=rf"\({feature}\).*table_changes"):
        run(source, [3], handler=print)


def test_column_mapping_is_named(tmp_path):
    append_rows(
        tmp_path, configuration={"delta.enableChangeDataFeed": "true", "delta.columnMapping.mode": "name"}
    )
    with pytest.raises(AirflowFailException, match=r"uses column mapping.*table_changes"):
        run(tmp_path, [0], handler=print)


@pytest.mark.parametrize(
    ("feature", "name"), [("rowTracking", "row tracking"), ("clustering", "liquid clustering")]
)
def test_feature_that_cannot_be_written_is_named_for_a_target_and_no_matter_for_a_source(
    source, tmp_path, feature, name
):
    with_feature(source, feature)
    assert run(source, [2], target=str(tmp_path / "audit")) == 1
    with_feature(tmp_path / "audit", feature)
    with pytest.raises(AirflowFailException, match=f"uses {name}.*Give a target"):
        run(source, [3], target=str(tmp_path / "audit"))
