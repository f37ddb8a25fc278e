import threading
from concurrent.futures import ThreadPoolExecutor

from hypothesis import given
from hypothesis import strategies as st

from airflow_lakeflow_triggers import TumblingWindow
from airflow_lakeflow_triggers.calendars.spans import Window
from airflow_lakeflow_triggers.windows.dependencies import first_unfinished, which_succeeded
from airflow_lakeflow_triggers.windows.slots import Slots
from tests.watching.world import MemoryStore

SPEC = TumblingWindow("2026-01-01", "1m")
STARTS = [SPEC.grid.window(index).start for index in range(2001)]


@given(st.sets(st.integers(0, 1999), max_size=5))
def test_oldest_unfinished_of_2000_windows_is_found_in_a_few_small_requests(unfinished):
    requests = []

    def count(dates):
        requests.append(len(dates))
        return len(set(dates) - {STARTS[index] for index in unfinished})

    found = first_unfinished(SPEC, Window(STARTS[0], STARTS[2000]), count)
    assert found == (SPEC.grid.window(min(unfinished)) if unfinished else None)
    assert len(requests) <= 18
    assert max(requests) <= 200
    assert which_succeeded(STARTS[:2000], count) == [STARTS[n] for n in range(2000) if n not in unfinished]


def test_gates_on_several_triggerers_do_not_take_more_slots_than_there_are():
    slots = Slots(2, MemoryStore(), lambda: 6, lambda runs: 6 if runs is None else len(runs))
    together = threading.Barrier(6)

    def gate(run_id):
        together.wait()
        return any(slots.try_claim(run_id) for _ in range(3))

    with ThreadPoolExecutor(6) as pool:
        assert 1 <= sum(pool.map(gate, "abcdef")) <= 2
