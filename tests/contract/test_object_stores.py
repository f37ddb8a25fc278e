import json
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest
from airflow.sdk import DAG

from airflow_lakeflow_triggers import FileArrival
from airflow_lakeflow_triggers.hooks.clouds.amazon import S3Bucket
from airflow_lakeflow_triggers.hooks.storage import delta_location, open_store
from airflow_lakeflow_triggers.operators import DeltaChangesOperator
from tests import servers
from tests.contract import places
from tests.fakes.relay import Relay
from tests.support import append_rows
from tests.watching.world import World

pytestmark = pytest.mark.servers


def on(*kinds):
    return pytest.mark.parametrize("place", kinds, indirect=True)


@pytest.fixture
def place(request):
    return getattr(places, request.param)(request)


def keys(world, place, seconds=31):
    return sorted(
        (change["kind"], change["path"].removeprefix(f"{place.url}/in/"))
        for run in world.wait(seconds)
        for change in run
    )


def watching(place, **options):
    world = World(place.spec(poll_interval=30, events=["created", "modified", "deleted"], **options))
    world.wait(1)
    return world


@on("S3", "Azure", "Gcs")
def test_more_than_a_page_of_objects(place):
    world, names = watching(place), [f"{n % 7}/{n}.csv" for n in range(1100)]
    with ThreadPoolExecutor(1 if isinstance(place, places.Gcs) else 4) as pool:
        list(pool.map(place.put, (f"in/{name}" for name in names)))
    assert keys(world, place) == sorted(("created", name) for name in names)
    assert [len(run) for run in world.runs] == [1000, 100]
    place.delete(f"in/{names[0]}")
    place.put(f"in/{names[1]}", b"longer")
    assert keys(world, place) == [("deleted", names[0]), ("modified", names[1])]


@on("S3", "Moto", "Azure", "Gcs", "S3Events")
def test_awkward_keys_fire_and_folder_markers_do_not(place):
    world, names = watching(place), ["a b+c.csv", "100%25.csv", "{{ x }}#?.csv", "é/漢.csv", "<&>.csv"]
    for name in names:
        place.put(f"in/{name}")
    for name in ("in/", "in/folder/", "in/é/", "in/_SUCCESS"):
        place.put(name, b"")
    if isinstance(place, places.Azure):
        place.put("in/hadoop", b"", metadata={"hdi_isfolder": "true"})
    assert keys(world, place) == sorted(("created", name) for name in [*names, "_SUCCESS"])
    assert keys(world, place) == []


@on("Moto", "Azure")
def test_key_that_obstore_cannot_take_fires_and_the_switch_to_the_sdk_refires_nothing(place):
    place.put("in/plain.csv")
    world = watching(place)
    assert open_store(f"{place.url}/in", "it")._native is not None
    place.put("in/double//slash.csv")
    assert keys(world, place) == [("created", "double//slash.csv")]


@on("S3", "Azure", "Gcs")
def test_reuploaded_empty_flag_fires_again(place):
    place.put("in/flag", b"")
    world = watching(place)
    time.sleep(1.1)
    place.put("in/flag", b"")
    assert keys(world, place) == [("modified", "flag")]


@on("S3", "Azure", "Gcs")
def test_missing_bucket_is_an_error_and_a_missing_prefix_is_not(place):
    assert watching(place).health["error"] is None
    world = World(FileArrival(place.url.replace(place.name, "absent") + "/in", conn_id="it"))
    world.wait(1)
    assert 'the connection "it" cannot read the bucket' in world.health["error"]
    assert "Check the bucket's name" in world.health["error"]


@on("S3")
def test_missing_connection_is_not_replaced_by_the_machines_identity(place, monkeypatch):
    for name, value in {
        "ACCESS_KEY_ID": servers.KEY,
        "SECRET_ACCESS_KEY": servers.SECRET,
        "ENDPOINT_URL": place.server,
    }.items():
        monkeypatch.setenv(f"AWS_{name}", value)
    place.change()
    assert World(FileArrival(f"{place.url}/in")).wait(1)
    world = World(FileArrival(f"{place.url}/in", conn_id="misspelt"))
    assert world.wait(1) == []
    assert "misspelt" in world.health["error"]


@on("Azure")
def test_key_for_one_account_is_not_used_on_a_url_of_another(place):
    world = World(FileArrival(place.url.replace("shoplake", "other"), conn_id="it"))
    world.wait(1)
    assert "has a key for shoplake" in world.health["error"]


@on("S3")
def test_expiring_credentials_are_asked_for_again(place, monkeypatch):
    asked, real = [], S3Bucket._keys

    def expiring(bucket):
        asked.append(1)
        return {**real(bucket), "expires_at": datetime.now(UTC) + timedelta(seconds=0.5)}

    monkeypatch.setattr(S3Bucket, "_keys", expiring)
    world = watching(place)
    before = len(asked)
    time.sleep(1)
    world.wait(31)
    assert len(asked) > before


@on("S3")
@pytest.mark.parametrize("fault", ["throttle", "cut"])
def test_listing_that_fails_on_its_second_page_deletes_nothing_and_heals(place, connect, fault):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(place.put, (f"in/{n}" for n in range(1010))))
    with Relay(place.server) as relay:
        connect(servers.aws_connection(relay.url))
        world = watching(place)
        relay.fault, relay.when = fault, b"continuation-token"
        place.put("in/new")
        assert keys(world, place) == []
        assert world.health["error"]
        relay.fault = None
        assert keys(world, place, 61) == [("created", "new")]


@on("S3Delta")
def test_idle_delta_poll_is_one_request(place, connect):
    for _ in range(3):
        place.change()
    with Relay(place.server) as relay:
        connect(servers.aws_connection(relay.url))
        world = World(place.spec(poll_interval=30))
        world.wait(1)
        relay.requests.clear()
        world.wait(30)
        assert len(relay.requests) == 1


@on("S3Events", "AzureEvents")
def test_message_is_deleted_only_once_its_change_is_saved(place):
    world = watching(place)
    world.paused = True
    place.change()
    world.wait(31)
    assert place.messages() == 1
    world.paused = False
    assert len(world.wait(61)) == 1
    assert place.messages() == 0


@on("S3Events", "AzureEvents")
def test_missing_queue_is_an_error_that_names_the_connection(place):
    url = place.spec().queue.replace(place.name, "absent")
    world = World(FileArrival(f"{place.url}/in", conn_id="it", queue=url))
    world.wait(1)
    assert 'the connection "it" cannot use the queue' in world.health["error"]


@on("S3Events")
def test_events_replace_listing_repeats_are_harmless_and_a_listing_finds_what_they_miss(place, connect):
    with Relay(place.server) as relay:
        connect(servers.aws_connection(relay.url))
        world = watching(place, reconcile_interval=12)
        began = time.monotonic()
        relay.requests.clear()
        place.put("in/a")
        for name in ("in/a", "in/never-there", "in/a"):
            record = {
                "eventName": "ObjectRemoved:Delete",
                "s3": {"bucket": {"name": place.name}, "object": {"key": name}},
            }
            place.sqs.send_message(
                QueueUrl=place.queue, MessageBody=json.dumps({"Message": json.dumps({"Records": [record]})})
            )
        assert keys(world, place) == [("created", "a")]
        assert not [line for line in relay.requests if b"list-type" in line]

        place.client.put_bucket_notification_configuration(Bucket=place.name, NotificationConfiguration={})
        place.put("in/unannounced")
        time.sleep(max(0, began + 12 - time.monotonic()))
        assert keys(world, place) == [("created", "unannounced")]


@pytest.mark.parametrize("kind", [places.S3Delta, places.AzureDelta])
def test_machines_own_variables_do_not_replace_the_connection(request, monkeypatch, kind):
    place = kind(request)
    url, options = delta_location(f"{place.url}/table", "it")
    append_rows(url, 1, storage_options=options, configuration={"delta.enableChangeDataFeed": "true"})
    monkeypatch.setenv("AWS_SESSION_TOKEN", "dummy")
    monkeypatch.setenv("AWS_ENDPOINT_URL_S3", f"http://127.0.0.1:{servers.free_port()}")
    monkeypatch.setenv("AZURE_STORAGE_TOKEN", "dummy")
    [changes] = World(place.spec()).wait(1)
    operator = DeltaChangesOperator(
        task_id="feed",
        dag=DAG("dag"),
        table=f"{place.url}/table",
        conn_id="it",
        target=f"{place.url}/copy",
        changes=changes,
    )
    assert operator.execute({}) == 1
