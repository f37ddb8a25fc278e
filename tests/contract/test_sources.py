"""What every source promises, on a real server."""

from datetime import UTC, datetime
from time import sleep

import pytest

from airflow_lakeflow_triggers.hooks.connections import AirflowConnections
from airflow_lakeflow_triggers.watching.sensing import Sensing
from tests.contract import places
from tests.watching.world import MemoryStore, World

pytestmark = pytest.mark.servers

SERVED = ["Sftp", "Ftp", "Ftps", "Smb"]
KINDS = [
    "Local",
    "S3",
    "S3Events",
    "Azure",
    "AzureEvents",
    "Gcs",
    "LocalDelta",
    "S3Delta",
    "AzureDelta",
    "Iceberg",
    "Sql",
    "MySql",
    "Model",
]


@pytest.fixture(params=KINDS + SERVED)
def place(request):
    return getattr(places, request.param)(request)


def fired(world, place, seconds=61):
    return [place.mark(change) for run in world.wait(seconds) for change in run]


def test_each_change_fires_once_across_restarts_and_nothing_else_does(place):
    place.change()
    sleep(1.1)
    world = World(place.spec(since=datetime.now(UTC), poll_interval=30))
    assert fired(world, place) == []
    assert world.health["error"] is None
    first = place.change()
    assert fired(world, place) == [first]
    place.restart_server()
    place.noise()
    assert fired(world, place) == []
    assert world.health["error"] is None
    second = place.change()
    world.restart()
    assert fired(world, place) == [second]
    world.restart()
    assert fired(world, place) == []


def test_change_whose_batch_died_with_its_watcher_fires_after_it(place):
    world = World(place.spec(poll_interval=30))
    world.wait(1)
    world.paused = True
    mark = place.change()
    world.wait(35)
    world.paused = False
    world.restart()
    assert fired(world, place) == [mark]


def test_sensor_gets_what_is_there_and_then_what_is_new(place):
    store, spec = MemoryStore(), place.spec()
    for run in "ab":
        mark, sensing = place.change(), Sensing(spec, AirflowConnections(), store)
        assert sensing.look_fully()
        assert list(map(place.mark, sensing.take(run))) == [mark]


@pytest.mark.parametrize(
    "place", ["S3", "Azure", "S3Delta", "AzureDelta", "Iceberg", "Sql", "MySql", *SERVED], indirect=True
)
def test_wrong_credentials_are_shown_without_secrets_fire_nothing_and_heal(place, connect):
    world = World(place.spec(poll_interval=30))
    world.wait(1)
    mark = place.change()
    connect(place.bad)
    world.restart()
    assert fired(world, place, 1) == []
    assert world.health["error"]
    assert "hunter2" not in world.health["error"]
    connect(place.good)
    assert fired(world, place) == [mark]
    assert world.health["error"] is None
