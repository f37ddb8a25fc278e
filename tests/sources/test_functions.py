import json
import sys
from datetime import UTC, datetime
from types import ModuleType

import pytest

from airflow_lakeflow_triggers import Watch
from airflow_lakeflow_triggers.errors import DefinitionError
from tests.watching.world import World


@pytest.fixture
def feed(monkeypatch):
    """A user's module, whose function returns its ``result``."""
    module = ModuleType("feed")
    module.result, module.calls = {}, []

    def versions(**arguments):
        module.calls.append(arguments)
        if isinstance(module.result, BaseException):
            raise module.result
        return module.result

    async def later():
        return module.result

    module.versions, module.later = versions, later
    monkeypatch.setitem(sys.modules, "feed", module)
    return module


def fired(world, seconds=70):
    return [(each["kind"], each["key"], each["version"]) for run in world.wait(seconds) for each in run]


@pytest.mark.parametrize("function", ["feed:versions", "feed:later"])
def test_first_look_is_the_baseline_and_each_later_version_fires_once(feed, function):
    feed.result = {"a": 1, "": None}
    world = World(Watch(function))
    assert fired(world) == []
    feed.result = {"a": 2, "": None, 7: datetime(2027, 1, 1, tzinfo=UTC)}
    world.restart()
    assert fired(world) == [("modified", "a", 2), ("created", "7", "2027-01-01T00:00:00+00:00")]
    world.restart()
    assert fired(world) == []


@pytest.mark.parametrize(
    ("events", "on_deletion"), [("created", []), (["created", "deleted"], [("deleted", "a", 1)])]
)
def test_deletions_fire_only_if_asked_for_and_a_key_that_returns_is_new(feed, events, on_deletion):
    feed.result = {"a": 1}
    world = World(Watch("feed:versions", events=events))
    world.wait()
    feed.result = {}
    assert fired(world) == on_deletion
    feed.result = {"a": 1}
    assert fired(world) == [("created", "a", 1)]


def test_function_is_given_its_arguments_and_the_connections_id(feed):
    World(Watch("feed:versions", {"queue": ["a", 1]}, conn_id="crm")).wait(1)
    assert feed.calls == [{"queue": ["a", 1], "conn_id": "crm"}]


def test_text_that_cannot_be_stored_is_escaped(feed):
    world = World(Watch("feed:versions"))
    world.wait()
    feed.result = {"a\udc80\0": float("nan")}
    assert fired(world) + fired(world) == [("created", "a\\udc80\\x00", "nan")]


@pytest.mark.parametrize(
    ("result", "message"),
    [
        (None, "it returned a NoneType. Return a dict"),
        (["a"], "it returned a list. Return a dict"),
        ({("a", 1): 1}, "a key that is a tuple"),
        ({"a": object()}, 'the version of "a" is a object'),
        ({1: 1, "1": 2}, "two keys that are the same"),
        ({"a" * 1001: 1}, "more than 1,000 characters"),
        (KeyError("x"), "it raised KeyError: 'x'"),
        (SystemExit(1), "it raised SystemExit"),
    ],
)
def test_bad_result_is_explained_and_loses_nothing(feed, result, message):
    feed.result = {"a": 1}
    world = World(Watch("feed:versions"))
    world.wait()
    feed.result = result
    assert fired(world, 10) == []
    assert message in world.health["error"]
    feed.result = {"a": 1, "b": 1}
    assert fired(world) == [("created", "b", 1)]


@pytest.mark.parametrize(
    ("function", "message"),
    [
        ("no_such_module:f", "plugins folder"),
        ("feed:nothing", "cannot be imported"),
        ("feed:result", "not a function"),
    ],
)
def test_function_that_cannot_be_imported_is_explained(feed, function, message):
    world = World(Watch(function))
    world.wait(1)
    assert message in world.health["error"]


def test_function_may_be_given_itself():
    assert Watch(json.loads).function == "json:loads"


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ([lambda: None], {}, "top of a module"),
        (["feed.versions"], {}, '"my_module:my_function"'),
        (["feed:versions", {"a": object()}], {}, "arguments"),
        (["feed:versions", {"api_token": "hunter2"}], {}, '"api_token" would be stored'),
        (["feed:versions"], {"since": "2027-01-01"}, "since needs changes that have a time"),
    ],
)
def test_what_could_never_work_is_refused_at_once(arguments, options, message):
    with pytest.raises(DefinitionError, match=message) as refusal:
        Watch(*arguments, **options)
    assert "hunter2" not in str(refusal.value)
