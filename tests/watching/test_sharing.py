"""Watchers of one process, on real threads and real time, as a triggerer runs them."""

import asyncio
import json
import os
import sys
import threading
from collections import deque
from contextlib import asynccontextmanager
from datetime import UTC, datetime
from functools import wraps

import pytest

from airflow_lakeflow_triggers import FileArrival, TableUpdate
from airflow_lakeflow_triggers.sources import notified
from airflow_lakeflow_triggers.sources.events import Message
from airflow_lakeflow_triggers.sources.stores import writers
from airflow_lakeflow_triggers.sources.stores.local import LocalStore
from airflow_lakeflow_triggers.watching import rules
from tests.support import append_rows, write
from tests.watching.world import Folder, LiveWorld

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="only Linux has inotify")


async def until(condition):
    async with asyncio.timeout(30):
        while not condition():  # noqa: ASYNC110
            await asyncio.sleep(0.01)


@asynccontextmanager
async def running(*worlds):
    tasks = [asyncio.create_task(world.run()) for world in worlds]
    try:
        await until(lambda: all(world.store.get("receipt") for world in worlds))
        yield
    finally:
        for task in tasks:
            task.cancel()


def in_a_loop(test):
    return wraps(test)(lambda **fixtures: asyncio.run(test(**fixtures)))


@pytest.fixture
def listings(monkeypatch):
    """Counts local listings, and leaves nothing but a notification to start a look or a listing."""
    counted, walk = [], LocalStore.walk
    monkeypatch.setattr(LocalStore, "walk", lambda store, skip: counted.append(1) or walk(store, skip))
    monkeypatch.setattr(rules, "_STRETCHES", [rules.SLOWEST_POLL * 10**5])
    monkeypatch.setattr(notified, "_SHARE_OF_TIME", 1e-9)
    return counted


@on_linux
@in_a_loop
async def test_local_files_are_noticed_without_a_poll_and_mostly_without_a_listing(tmp_path, listings):
    write(tmp_path / "in/old/a", age=3600)
    world = LiveWorld(
        FileArrival(tmp_path / "in", events=["created", "modified", "deleted"], since=datetime.now(UTC))
    )
    async with running(world):
        write(tmp_path / "in/old/b")
        write(tmp_path / "staged").rename(tmp_path / "in/c")
        await until(lambda: sorted(world.given) == ["b", "c"])
        assert len(listings) == 1
        write(tmp_path / "in/new/deep/d")
        await until(lambda: world.given[2:] == ["d"])
        write(tmp_path / "in/new/deep/e")
        await until(lambda: world.given[3:] == ["e"])
        (tmp_path / "in/old/a").unlink()
        await until(lambda: world.given[4:] == ["a"])


@on_linux
@in_a_loop
async def test_burst_too_large_to_name_is_found_by_a_listing(tmp_path, listings):
    world = LiveWorld(FileArrival(tmp_path, since=datetime.now(UTC), settle=0))
    async with running(world):
        for number in range(2500):
            (tmp_path / str(number)).touch()
        await until(lambda: len(world.given) >= 2500)
    assert sorted(world.given) == sorted(os.listdir(tmp_path))


@on_linux
@in_a_loop
async def test_another_users_file_fires_when_it_is_heard_to_be_closed(tmp_path, listings, monkeypatch):
    monkeypatch.setattr(writers, "_is_open_for_writing", lambda path: None)  # Root may ask about any file.
    world = LiveWorld(FileArrival(tmp_path, since=datetime.now(UTC)))
    async with running(world), asyncio.timeout(20):
        with (tmp_path / "open").open("w"):
            write(tmp_path / "closed")
            await until(lambda: world.given == ["closed"])
        await until(lambda: world.given == ["closed", "open"])


@on_linux
@in_a_loop
async def test_local_commit_is_noticed_without_a_poll(tmp_path, listings):
    append_rows(tmp_path)
    world = LiveWorld(TableUpdate(tmp_path, since=datetime.now(UTC)))
    async with running(world):
        append_rows(tmp_path)
        await until(lambda: world.given == ["1"])


class CountingFolder(Folder):
    listings = 0

    def walk(self, skip):
        self.listings += 1
        yield from super().walk(skip)


def on_bucket(folder, name, **options):
    return LiveWorld(FileArrival(f"s3://lake/{name}", since="2000-01-01", **options), folder=folder)


@in_a_loop
async def test_twenty_watchers_of_one_folder_share_each_listing_and_each_gets_every_file():
    folder = CountingFolder()
    worlds = [on_bucket(folder, "shared", poll_interval=0.5, pattern=f"[a{n % 2}]*") for n in range(20)]
    worlds[0].max_active_runs = 0  # It is busy for ever.
    async with running(*worlds[1:]):
        busy = asyncio.create_task(worlds[0].run())
        await asyncio.sleep(1)
        before, began = folder.listings, datetime.now(UTC)
        for name in ("a", "1"):
            folder.put(name)
        await until(lambda: all(len(world.given) == 1 + n % 2 for n, world in enumerate(worlds) if n))
        await asyncio.sleep(1)
        beats = (datetime.now(UTC) - began).total_seconds() / 0.5
        busy.cancel()
    assert folder.listings - before <= 2 * beats + 2


class FakeQueue:
    def __init__(self):
        self.waiting, self.deleted, self.lock = deque(), [], threading.Lock()

    def receive(self):
        with self.lock:
            return [self.waiting.popleft() for _ in range(min(10, len(self.waiting)))]

    def delete(self, messages):
        self.deleted += [message.id for message in messages]


@in_a_loop
async def test_one_queue_serves_several_watchers_and_a_message_outlasts_the_slowest():
    folder, queue = CountingFolder(), FakeQueue()
    worlds = [
        on_bucket(folder, "queued", queue="https://queue.invalid/events", poll_interval=0.1) for _ in range(3)
    ]
    for world in worlds:
        world.connections.queue = lambda *_: queue
    async with running(*worlds):
        worlds[0].run_seconds, worlds[0].started_at = 1, [0]
        folder.put("a")
        record = {"s3": {"bucket": {"name": "lake"}, "object": {"key": "queued/a"}}}
        queue.waiting.append(Message("id", "handle", json.dumps({"Records": [record]})))
        await until(lambda: [world.given for world in worlds] == [[], ["a"], ["a"]])
        await asyncio.sleep(1)
        assert queue.deleted == []
        worlds[0].run_seconds = 0
        await until(lambda: queue.deleted == ["id"])
    assert (worlds[0].given, folder.listings) == (["a"], 3)
