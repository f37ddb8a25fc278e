"""What is particular to Azure Storage and its connections, on Azurite."""

import re
from datetime import UTC, datetime, timedelta

import pytest

from airflow_lakeflow_triggers.errors import SourceError
from airflow_lakeflow_triggers.hooks.storage import delta_location, open_store
from airflow_lakeflow_triggers.sources.stores.base import make_stamp
from tests import servers
from tests.contract import places
from tests.fakes.relay import Relay
from tests.watching.world import World

pytestmark = pytest.mark.servers


@pytest.fixture
def place(request):
    place = places.AzureDelta(request)
    place.endpoint = re.search("BlobEndpoint=([^;]+)/shoplake", place.server)[1]
    place.put("in/a")
    return place


def names(url):
    return sorted(dict(open_store(f"{url}/in", "it").walk(bool)))


def through(place, endpoint, **extra):
    return {
        "conn_type": "wasb",
        "extra": {"connection_string": place.server.replace(place.endpoint, endpoint), **extra},
    }


def test_metadata_fires_nothing_and_an_upload_of_the_same_bytes_does(place):
    world = World(places.Files.spec(place, poll_interval=30))
    assert len(world.wait(31)) == 1
    blob = place.client.get_blob_client("in/a")
    blob.set_blob_metadata({"state": "loading"})
    assert world.wait(31) == []
    blob.set_blob_metadata({"state": "loaded"})
    world.restart()
    assert world.wait(31) == []
    for data, metadata in [(b"x", None), (b"y", {"run": "1"}), (b"y", {"run": "1"})]:
        place.put("in/a", data, metadata=metadata)
        assert [[change["kind"] for change in run] for run in world.wait(31)] == [["modified"]]


def test_stamp_of_the_first_release_is_the_same_version(place):
    blob, store = (
        place.client.get_blob_client("in/a").get_blob_properties(),
        open_store(f"{place.url}/in", "it"),
    )
    old = make_stamp(1, int(blob.last_modified.timestamp()) * 10**9, blob.etag)
    assert store.same_version(old, dict(store.walk(bool))["a"])
    place.put("in/a")
    assert not store.same_version(old, dict(store.walk(bool))["a"])


def test_idle_look_is_one_request_beside_folder_markers(place, connect):
    place.put("in/folder", b"", metadata={"hdi_isfolder": "true"})
    with Relay(place.endpoint) as relay:
        connect(through(place, relay.url))
        store = open_store(f"{place.url}/in", "it")
        for _ in range(3):
            relay.requests.clear()
            assert dict(store.walk(bool)).keys() == {"a"}
        assert len(relay.requests) == 1


@pytest.mark.parametrize(
    ("reply", "is_atomic"),
    [
        (b"200 OK\r\nx-ms-is-hns-enabled: false", True),
        (b"200 OK\r\nx-ms-is-hns-enabled: true", False),
        (b"403 Forbidden", False),
    ],
)
def test_only_a_flat_namespace_is_atomic(place, connect, reply, is_atomic):
    """Azurite has no hierarchical namespace, so a relay answers for the account."""
    with Relay(place.endpoint, alter_reply=lambda data: data.replace(b"200 OK", reply)) as relay:
        connect(through(place, relay.url))
        assert open_store(f"{place.url}/in", "it").atomic == is_atomic


def test_folder_with_append_blobs_is_not_atomic(place):
    store = open_store(f"{place.url}/in", "it")
    list(store.walk(bool))
    assert store.atomic
    place.client.get_blob_client("in/log").create_append_blob()
    list(store.walk(bool))
    assert not store.atomic


def test_adls_connection(place, connect):
    for fields in (
        {"extra": {"connection_string": place.server}},
        {"password": servers.AZURE_KEY, "extra": {"account_url": f"{place.endpoint}/shoplake"}},
    ):
        connect({"conn_type": "adls", **fields})
        assert names(place.url) == ["a"]
        assert place.change() >= 0


def test_sas_token(place, connect):
    from azure.storage.blob import generate_container_sas

    expiry = datetime.now(UTC) + timedelta(hours=1)
    token = generate_container_sas("shoplake", place.name, servers.AZURE_KEY, permission="rl", expiry=expiry)
    connect({"conn_type": "wasb", "host": f"{place.endpoint}/shoplake", "extra": {"sas_token": token}})
    store = open_store(f"{place.url}/in", "it")
    assert [list(dict(store.walk(bool))) for _ in range(2)] == [["a"], ["a"]]


def test_wrong_sas_token_is_not_repeated(place, connect):
    token = "sv=2024-11-04&sr=c&sp=rl&se=2099-01-01&sig=d3JvbmctaHVudGVyMg%3D%3D"
    connect({"conn_type": "wasb", "host": f"{place.endpoint}/shoplake", "extra": {"sas_token": token}})
    for spec in (place.spec(), places.Files.spec(place)):
        world = World(spec)
        assert world.wait(1) == []
        assert 'the connection "it" cannot read the bucket' in world.health["error"]
        assert "d3Jvbmct" not in world.health["error"]


def test_proxy_is_used_for_blobs_and_tables(place, connect, monkeypatch):
    monkeypatch.setenv("no_proxy", "")
    version = place.change()
    with Relay(place.endpoint) as proxy:
        connect(through(place, "http://127.0.0.1:1", proxies={"http": proxy.url}))
        store = open_store(f"{place.url}/in", "it")
        assert [list(dict(store.walk(bool))) for _ in range(2)] == [["a"], ["a"]]
        assert place.open().version() == version


ONELAKE = "abfss://space@onelake.dfs.fabric.microsoft.com/shop.Lakehouse/Tables/t"
SAS = {"sas_token": "sv=2024-11-04&sig=dummy"}


@pytest.mark.parametrize(
    ("url", "fields", "host"),
    [
        ("az://c/t", {"conn_type": "adls", "host": "shop", "password": "a2V5"}, "shop.blob.core.windows.net"),
        (
            "az://c/t",
            {"extra": {"account_name": "shop", "account_key": "a2V5"}},
            "shop.blob.core.windows.net",
        ),
        ("az://c/t", {"login": "shop", "extra": {**SAS, "account_host": "shop.example"}}, "shop.example"),
        ("abfs://c@shop.dfs.core.windows.net/t", {"password": "a2V5"}, "shop.blob.core.windows.net"),
        ("az://c/t", {"login": "shop", "extra": {"anon": True}}, "shop.blob.core.windows.net"),
        (ONELAKE, {"extra": SAS}, "onelake.blob.fabric.microsoft.com"),
        (
            ONELAKE,
            {"host": "onelake.dfs.fabric.microsoft.com", "extra": SAS},
            "onelake.blob.fabric.microsoft.com",
        ),
    ],
)
def test_account_comes_from_the_connection_or_the_url(connect, url, fields, host):
    """Nothing is sent: this shows only that the store opens, and which endpoint would be used."""
    connect({"conn_type": "wasb", **fields})
    open_store(url, "it")
    options = delta_location(url, "it")[1]
    assert (options["endpoint"], options["account_name"]) == (f"https://{host}", host.partition(".")[0])


@pytest.mark.parametrize(
    ("fields", "problem"),
    [
        ({"conn_type": "wasb", "extra": SAS}, "names no storage account"),
        ({"conn_type": "adls", "host": "shop", "extra": SAS}, '"sas_token"'),
        (
            {"conn_type": "wasb", "login": "shop", "extra": {**SAS, "connection_cert": "/a.pem"}},
            '"connection_cert"',
        ),
        ({"conn_type": "wasb", "extra": {"connection_string": "hunter2"}}, "malformed"),
    ],
)
def test_what_cannot_be_followed_is_refused_by_name(connect, fields, problem):
    connect(fields)
    with pytest.raises(SourceError, match=f'the connection "it" .*{problem}'):
        delta_location("az://c/t", "it")
