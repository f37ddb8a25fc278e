import asyncio
import threading

import pytest

from airflow_lakeflow_triggers.errors import SourceError
from airflow_lakeflow_triggers.triggers.threads import Worker


def test_hung_store_times_out_holds_at_most_two_threads_and_heals(monkeypatch):
    monkeypatch.setenv("AIRFLOW__LAKEFLOW__POLL_TIMEOUT", "0.2")
    mended, calls = threading.Event(), []

    async def watch():
        worker = Worker()
        for _ in range(5):
            with pytest.raises(SourceError, match="no answer within"):
                await worker.call(lambda: calls.append(1) or mended.wait(30))
        mended.set()
        await asyncio.sleep(0.5)
        return await worker.call(lambda: "listed")

    assert asyncio.run(watch()) == "listed"
    assert len(calls) == 2
