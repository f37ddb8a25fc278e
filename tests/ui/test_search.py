"""What became of a name, and who may ask."""

import pytest

from airflow_lakeflow_triggers.internals import search
from airflow_lakeflow_triggers.internals.asset_state import SessionStore
from tests.internals.triggerer import deploy, end
from tests.support import write


def test_each_name_leads_to_its_own_run_until_that_is_deleted(site, triggerer, folder):
    names = ["100%.csv", 'a "b"_c.csv', "<img src=x>é.csv"]
    for name in names:
        write(folder / name)
    deploy(triggerer, folder, "files(per_file=True)")
    runs = triggerer.runs("orders", 3)
    for run in runs:
        [name] = triggerer.names(run)
        for text in (name, f"{folder}/{name}", f"{name[:3].upper()}*.CSV"):
            said = site.text("search", q=text, part="tbody")
            assert (said.count("took it"), run.run_after.isoformat() in said) == (1, True)
    for path in ("dags/orders", "search"):
        assert "<img" not in site.get(path, q="csv").text
    assert "Nothing is known" in site.text("search", q="modified_at")

    end(site.metadata, runs[0])
    site.metadata.clean("dag_run")
    assert "Its run has been deleted" in site.text("search", q=names[0])


def test_change_that_waits_for_the_rest_of_a_condition_is_named(site, triggerer, folder):
    write(folder / "a.csv")
    deploy(triggerer, folder, "files() & Asset('rates')")
    triggerer.until(lambda: triggerer.store("lakeflow/orders/ledger").keys("pending/"))
    assert site.text("search", q="a.csv").count("waiting for the rest of") == 1
    assert f"{folder}/a.csv" in site.text("dags/orders")


def test_limits_are_owned_up_to_and_one_dag_is_searched_whole(site, triggerer, folder, monkeypatch):
    monkeypatch.setattr(search, "_MOST_CURSOR_ENTRIES", 100)
    for number in range(60):
        write(folder / f"{number}.txt")
    deploy(triggerer, folder, "files(pattern='*.csv')", dag_ids=("orders", "other"))
    triggerer.until(
        lambda: all(triggerer.store(triggerer.asset(each)).get("receipt") for each in ("orders", "other"))
    )
    assert "only their runs were searched" in site.text("search", q="59.txt")
    for dag_id in ("orders", "other"):
        assert "No filter of the trigger matches it" in site.text("search", q="59.txt", dag_id=dag_id)
    assert "There may be more" in site.text("search", q=".txt", dag_id="orders")


def test_reader_of_one_dag_learns_nothing_of_another(site, triggerer, folder):
    write(folder / "secret" / "salaries.csv")
    write(folder / "secret" / "salaries.txt")
    deploy(triggerer, folder, "files('/' + dag_id, pattern='*.csv')", dag_ids=("orders", "secret"))
    triggerer.runs("secret", 1)
    assert site.text("search", q="sala").count("salaries") == 2
    for path, query in (("", {}), ("search", {"q": "sala"}), ("search", {"q": "secre"})):
        page = site.get(path, "reader", **query).text
        assert ("secret" in page, "salaries" in page) == (False, False)
    assert "salaries" not in site.text("search", "reader", q="sala", dag_id="secret")
    asset = asset_id(triggerer, "secret")
    refusals = [site.get(path, "reader") for path in ("dags/secret", "dags/nothing", f"assets/{asset}")]
    assert len({(each.status_code, site.words(each)) for each in refusals}) == 1
    assert refusals[0].status_code == 404


def asset_id(triggerer, dag_id):
    with triggerer.metadata.session() as session:
        return SessionStore.named(session, triggerer.asset(dag_id)).asset_id


@pytest.mark.parametrize(
    ("path", "query", "said"),
    [("", {"page": "x"}, '"page" is not right'), ("search", {"q": "a\0"}, '"q" is not right')],
)
def test_bad_address_is_explained(site, path, query, said):
    response = site.get(path, **query)
    assert (response.status_code, said in site.words(response)) == (400, True)
