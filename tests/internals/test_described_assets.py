import logging

from airflow.api_fastapi.core_api.datamodels.common import validate_asset_expression

from airflow_lakeflow_triggers.internals.described_assets import expect_empty_expressions
from tests.internals.triggerer import deploy
from tests.support import write


def test_dag_list_is_given_words_and_no_assets_and_the_dag_still_fires(triggerer, folder, caplog):
    write(folder / "a.csv")
    deploy(triggerer, folder, "files(pattern='*.csv')")
    dag = triggerer.metadata.dag("orders")
    expect_empty_expressions()
    with caplog.at_level(logging.WARNING):
        assert validate_asset_expression(dag.asset_expression) is None
    assert "asset_expression" not in caplog.text
    assert dag.timetable_summary.startswith("When files (*.csv) are created")
    assert dag.timetable_summary.endswith("/in")
    assert triggerer.names(*triggerer.runs("orders", 1)) == ["a.csv"]
