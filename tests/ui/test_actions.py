"""An action needs the right and a ticket, does only what was shown, does it once, and is logged."""

import asyncio

import pytest
from airflow.models.callback import TriggererCallback
from airflow.models.log import Log
from airflow.models.trigger import Trigger
from airflow.triggers.callback import CallbackTrigger
from sqlalchemy import select

from tests.internals.triggerer import deploy
from tests.internals.windows import by_hour, source, states, work
from tests.support import write

SINCE_2020 = {"start": "2020-01-01T00:00", "end": "", "only_missing": "true"}


def audit(site):
    with site.metadata.session() as session:
        entries = session.scalars(select(Log).where(Log.event.startswith("lakeflow.")))
        return [(each.event, each.dag_id, each.owner) for each in entries]


@pytest.fixture
def failed_windows(site):
    site.metadata.deploy(source("orders", 3) + source("secret", 1))
    work(site.metadata, "orders", 4, failing=[0, 2])
    assert states(site.metadata, "orders") == ["failed", "success", "failed"]


@pytest.fixture
def old_file(triggerer, folder):
    write(folder / "old.csv", age=86_400)
    deploy(triggerer, folder)
    triggerer.until(lambda: triggerer.store(triggerer.asset("orders")).get("receipt"))


@pytest.mark.usefixtures("failed_windows")
def test_rerun_queues_what_it_showed_once_and_is_logged(site):
    assert "2 windows would run" in site.text("dags/orders/rerun", "owner", only_missing=True)
    assert (audit(site), states(site.metadata, "orders")[0]) == ([], "failed")
    form = site.form("dags/orders/rerun", "owner", only_missing=True)
    assert "Queued 2 runs." in site.words(site.post(*form, "owner"))
    assert states(site.metadata, "orders") == ["queued", "success", "queued"]

    work(site.metadata, "orders", 3, failing=[0, 2])
    assert "done already" in site.words(site.post(*form, "owner"))
    assert audit(site) == [("lakeflow.rerun", "orders", "owner")]


@pytest.mark.usefixtures("failed_windows")
def test_range_is_in_the_readers_zone_and_a_plan_that_has_changed_is_refused(site):
    in_tokyo = {"start": "2026-01-01T10:00", "end": "2026-01-01T11:00", "zone": "Asia/Tokyo"}
    assert site.text("dags/orders/rerun", part="tbody", **in_tokyo).startswith("success 2026-01-01T01:00")
    for wrong in ({"zone": "Mars/Base"}, {"start": "0001-01-01T00:00"}, {"end": "2025-01-01T00:00"}):
        assert site.get("dags/orders/rerun", **in_tokyo | wrong).status_code == 400

    form = site.form("dags/orders/rerun", only_missing=True)
    site.metadata.clear(by_hour(site.metadata, "orders")[0])
    assert site.post(*form).status_code == 409
    assert (audit(site), states(site.metadata, "orders")[2]) == ([], "failed")


@pytest.mark.usefixtures("failed_windows")
def test_nothing_changes_without_the_right_and_ones_own_ticket_for_that_action(site):
    url, ticket = site.form("dags/orders/rerun", only_missing=True)
    others_ticket = site.form("dags/orders/rerun", "owner", only_missing=True)[1]
    for fields in ({}, {"ticket": "made up"}, others_ticket):
        assert site.post(url, fields).status_code == 403
    assert site.post(url.replace("orders", "secret"), ticket).status_code == 403
    for action in ("rerun", "replay", "tests"):
        assert site.post(f"/lakeflow/dags/orders/{action}", ticket, "reader").status_code == 403
        assert site.post(f"/lakeflow/dags/secret/{action}", others_ticket, "owner").status_code == 404
        assert site.post(f"/lakeflow/dags/nothing/{action}", ticket).status_code == 404
    for action in ("rerun", "replay"):
        assert site.get(f"dags/orders/{action}", "reader", **SINCE_2020).status_code == 403
    assert (audit(site), states(site.metadata, "orders")) == ([], ["failed", "success", "failed"])


@pytest.mark.usefixtures("old_file")
def test_replay_starts_what_it_showed_and_is_logged(site, triggerer):
    assert "old.csv" in site.text("dags/orders/replay", **SINCE_2020)
    assert site.metadata.runs("orders") == []
    assert "Queued 1 run." in site.words(site.post(*site.form("dags/orders/replay", **SINCE_2020)))
    [run] = site.metadata.runs("orders")
    assert (triggerer.names(run), run.triggering_user_name) == (["old.csv"], "admin")
    assert audit(site) == [("lakeflow.replay", "orders", "admin")]
    assert "No run would start" in site.text("dags/orders/replay", **SINCE_2020)


@pytest.mark.usefixtures("old_file")
def test_replay_says_so_where_the_api_server_cannot_see_the_folder(site, folder):
    folder.rename(folder.with_name("unmounted"))
    response = site.get("dags/orders/replay", **SINCE_2020)
    assert (response.status_code, "does not exist here" in site.words(response)) == (400, True)


def test_connection_is_tried_by_a_trigger_even_while_its_dag_is_paused(site, triggerer, folder):
    folder.mkdir()
    deploy(
        triggerer, folder, "[files(), files('2'), SqlChange(conn_id='shop', query='SELECT 1')]", paused=True
    )
    waiting = site.post(*site.form("dags/orders"))
    assert "A triggerer is asked" in site.words(waiting)

    async def events(trigger):
        return [event async for event in CallbackTrigger(**trigger.kwargs).run()]

    with site.metadata.session() as session:
        trigger = session.scalar(select(Trigger).join(TriggererCallback))
        for event in asyncio.run(events(trigger)):
            Trigger.submit_event(trigger.id, event, session=session)
    said = site.text(waiting.url.path.removeprefix("/lakeflow/"))
    for part in ("It works.", f"{folder}2 does not exist.", "Check the connection “shop”."):
        assert part in said
    assert audit(site) == [("lakeflow.test", "orders", "admin")]
