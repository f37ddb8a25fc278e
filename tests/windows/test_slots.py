import threading
from concurrent.futures import ThreadPoolExecutor

from airflow_lakeflow_triggers.windows.slots import Slots
from tests.watching.world import MemoryStore


def test_gates_on_several_triggerers_do_not_take_more_slots_than_there_are():
    slots = Slots(2, MemoryStore(), lambda: 6, lambda runs: 6 if runs is None else len(runs))
    together = threading.Barrier(6)

    def gate(run_id):
        together.wait()
        return any(slots.try_claim(run_id) for _ in range(3))

    with ThreadPoolExecutor(6) as pool:
        assert 1 <= sum(pool.map(gate, "abcdef")) <= 2
