import pytest
from hypothesis import given
from hypothesis import strategies as st

from airflow_lakeflow_triggers.specs.data import WatchedPlace
from airflow_lakeflow_triggers.stored import StateError
from airflow_lakeflow_triggers.watching.batches import Receipt
from airflow_lakeflow_triggers.watching.cursors import Moves, apply_moves
from tests.watching.world import MemoryStore

PLACE = WatchedPlace(None, "/in", "/in")
ENTRIES = st.dictionaries(st.text("ab\udcff", max_size=4), st.none() | st.integers(), max_size=60)


def move(store, moves):
    receipt = Receipt.of(store.get("receipt")).next(store, {PLACE: moves}, fires=False)
    store.set("receipt", receipt.to_json())
    for key in receipt.garbage(store.keys("layer/")):
        store.delete(key)
    return receipt.cursors[0]


@given(st.lists(st.tuples(ENTRIES.filter(bool), st.booleans()), max_size=12))
def test_stored_cursor_is_the_sum_of_its_moves_and_knows_which_were_passed_over(batches):
    store, expected, passed = MemoryStore(), {}, {}
    for entries, were_given in batches:
        apply_moves(expected, entries.items())
        apply_moves(passed, (dict.fromkeys(entries) if were_given else entries).items())
        cursor = move(store, Moves(given=entries) if were_given else Moves(passed=entries))
        assert (cursor.load(store), cursor.load_passed(store)) == (expected, passed)


def test_state_grows_by_the_size_of_a_change():
    store = MemoryStore()
    move(store, Moves(passed={f"day={n % 365}/part-{hash((n,)):x}.csv": n << 70 for n in range(50_000)}))
    snapshot, store.written = store.written, 0
    for number in range(200):
        cursor = move(store, Moves(given={f"new-{number}.csv": number}))
    assert store.written / 200 < snapshot / 500
    assert len(cursor.layers) < 6
    assert max(map(len, store.values.values())) < 65_535


def test_state_from_a_newer_release_is_refused():
    with pytest.raises(StateError, match="newer release"):
        Receipt.of({"version": 3})
