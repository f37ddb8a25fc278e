import os
import signal
import threading

import pytest

from airflow_lakeflow_triggers.jobs.runners.local.statements import bind_parameters, split_statements
from demo.sandbox import wait_for
from tests import servers


def test_sql_runs_in_one_session_and_returns_its_last_rows(run, sql):
    text = "CREATE TABLE v (a); -- :none;\nCREATE TEMP TABLE u AS SELECT :day AS a;\nINSERT INTO v SELECT * FROM u; SELECT a FROM v;\n-- end"
    output, _ = run(
        {"sql_task": {"file": {"path": "a.sql"}}}, {"a.sql": text}, {"day": "';--"}, connections={"sql": "db"}
    )
    assert output["first_row"] == {"a": "';--"}
    assert sql("SELECT count(*) FROM v").fetchone() == (1,)


def test_only_real_parameter_markers_are_bound():
    statement = "SELECT a::int, j:a, ':a', \":a\", `:a`, :a, '{{b}}', {{ a }} FROM t WHERE c LIKE '5%' AND d=:b /* :a */"
    assert bind_parameters(statement, {"a": "1", "b": "2"}, "%s", "postgres") == (
        "SELECT a::int, j:a, ':a', \":a\", `:a`, %s, %s, %s FROM t WHERE c LIKE '5%%' AND d=%s /* :a */",
        ["1", "2", "1", "2"],
    )


def test_oracle_gets_numbered_markers():
    assert bind_parameters("SELECT :a, '5%', :b, :a FROM dual", {"a": "1", "b": "2"}, ":1", "oracle") == (
        "SELECT :1, '5%', :2, :3 FROM dual",
        ["1", "2", "1"],
    )


@pytest.mark.parametrize(
    ("dialect", "literal"),
    [
        ("postgres", r"'\'"),
        ("postgres", r"E'\';:a'"),
        ("postgres", r"'E', E'\';\\'"),
        ("databricks", r"r'C:\'"),
        ("mysql", r"'\\'"),
        ("databricks", r"'\';:a'"),
    ],
)
def test_backslash_ends_a_string_as_the_database_would_have_it(dialect, literal):
    first, second = split_statements(f"SELECT {literal}, :a, t AT TIME ZONE '{{{{a}}}}'; SELECT 'x'", dialect)
    bound = bind_parameters(first, {"a": "1"}, "?", dialect)
    assert (bound, second) == ((f"SELECT {literal}, ?, t AT TIME ZONE ?", ["1", "1"]), "SELECT 'x'")


@pytest.mark.servers
def test_stopped_task_cancels_its_statement_in_the_database_and_commits_nothing(run, monkeypatch):
    def sleeping():
        return database.rows("SELECT pid FROM pg_stat_activity WHERE wait_event = 'PgSleep'")

    def stop_it():
        wait_for(sleeping, "the statement", 60, 0.1)
        os.kill(os.getpid(), signal.SIGINT)

    with servers.postgres() as database:
        monkeypatch.setenv("AIRFLOW_CONN_DB", f"postgres://postgres@127.0.0.1:{database.port}/postgres")
        database.rows("CREATE TABLE t (a int)")
        files = {"a.sql": "INSERT INTO t VALUES (1); SELECT pg_sleep(100); COMMIT"}
        previous = signal.signal(signal.SIGINT, signal.default_int_handler)
        threading.Thread(target=stop_it).start()
        with pytest.raises(KeyboardInterrupt):
            run({"sql_task": {"file": {"path": "a.sql"}}}, files, connections={"sql": "db"})
        signal.signal(signal.SIGINT, previous)
        assert (sleeping(), database.rows("SELECT a FROM t")) == ([], [])
