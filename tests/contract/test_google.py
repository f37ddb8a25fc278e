"""What is particular to Google Cloud Storage, on an emulator."""

import re

import pytest

from airflow_lakeflow_triggers import TableUpdate
from airflow_lakeflow_triggers.errors import SourceError
from airflow_lakeflow_triggers.hooks.storage import delta_location, open_store
from airflow_lakeflow_triggers.sources.stores.base import make_stamp, modified_ns
from tests.contract import places
from tests.fakes.gcs import fake_gcs, gcs_connection
from tests.fakes.relay import Relay
from tests.file_servers import output_of
from tests.support import append_rows
from tests.watching.world import World

pytestmark = pytest.mark.servers

TOKEN = re.compile(rb"authorization: Bearer (\S+)\r\n", re.IGNORECASE)


@pytest.fixture
def place(request):
    return places.Gcs(request)


@pytest.fixture
def service_account(connect, monkeypatch):
    """Connect with a key. Outside Google's own universe it signs its own tokens, and so asks nobody."""
    monkeypatch.setenv("GOOGLE_CLOUD_UNIVERSE_DOMAIN", "example.test")
    key = {
        "type": "service_account",
        "project_id": "payer",
        "client_email": "reader@example.test",
        "private_key": output_of("openssl", "genrsa", "2048"),
        "token_uri": "http://127.0.0.1:1",
        "universe_domain": "example.test",
    }
    return lambda **extra: connect(
        {"conn_type": "google_cloud_platform", "extra": {"keyfile_dict": key, **extra}}
    )


def test_change_of_storage_class_fires_nothing(place, connect):
    """The emulator has no lifecycle rules, so a relay moves ``updated`` as one would."""
    year = [b"20"]
    with Relay(
        place.server, alter_reply=lambda data: data.replace(b'"updated": "20', b'"updated": "' + year[0])
    ) as relay:
        connect({**place.good, "extra": {"is_anonymous": True, "gcs.endpoint": relay.url}})
        place.change()
        world = World(place.spec(poll_interval=30))
        assert len(world.wait(31)) == 1
        year[0] = b"21"
        assert world.wait(61) == []
        assert world.health["error"] is None
        assert not [line for line in relay.requests if b"updated" in line]


def test_stamp_of_the_first_release_is_the_same_version_until_the_next_upload(place):
    place.put("in/a")
    store = open_store(f"{place.url}/in", "it")
    now = store.stamp("a")
    for seconds_later, is_same in [(0, True), (86400, True), (-1, False)]:
        assert store.same_version(make_stamp(1, modified_ns(now) + seconds_later * 10**9), now) == is_same
    place.put("in/a")
    assert not store.same_version(now, store.stamp("a"))


def test_commits_fire(place):
    world = World(TableUpdate(f"{place.url}/table", conn_id="it", poll_interval=30))
    for version in range(2):
        append_rows(place.folder / "table")
        name = f"table/_delta_log/{version:020}.json"
        place.put(name, (place.folder / name).read_bytes())
        assert [each["version"] for run in world.wait(61) for each in run] == [version]


def test_key_quota_project_and_requester_pays_are_sent(place, service_account):
    place.put("in/a")
    sent = []
    with Relay(place.server, lambda data: sent.append(data) or data) as relay:
        service_account(endpoint_url=relay.url, quota_project_id="the-quota", **{"gcs.requester-pays": True})
        assert list(dict(open_store(f"{place.url}/in", "it").walk(bool))) == ["a"]
    [listing] = [data for data in sent if b"prefix=" in data]
    assert TOKEN.search(listing)
    assert b"userProject=payer" in listing
    assert b"x-goog-user-project: the-quota" in listing
    with pytest.raises(SourceError, match=r'"it" has "gcs\.requester-pays"'):
        delta_location(f"{place.url}/table", "it")


def test_deltalake_gets_the_connections_token_and_endpoint(request, service_account):
    """deltalake speaks the XML API, which the emulator lacks. The fake is MinIO, with the token taken off."""
    from deltalake import DeltaTable

    place, tokens = places.S3Delta(request), set()
    version = place.change()
    place.make_public()

    def sign_out(data):
        tokens.update(TOKEN.findall(data))
        return TOKEN.sub(b"", data)

    with Relay(place.server, sign_out) as relay:
        service_account(endpoint_url=relay.url)
        url, options = delta_location(f"gs://{place.name}/table", "it")
        assert options["google_base_url"] == relay.url
        assert DeltaTable(url, storage_options=options).version() == version
    assert tokens == {options["google_bearer_token"].encode()}


def test_large_bucket_is_listed_in_ranges_that_hold_each_key_once(connect):
    names = [f"day={n // 500:03}/{n:05}" for n in range(12_000)]
    with fake_gcs(["in/", *(f"in/{name}" for name in names)]) as bucket:
        connect(gcs_connection(bucket.url))
        store = open_store("gs://lake/in", "it")
        for _ in range(2):
            assert [path for path, _ in store.walk(bool)] == names
        assert len({each["startOffset"] for each in bucket.requests if "startOffset" in each}) == 3
