import asyncio
import time


def test_a_question_gets_many_passes_between_two_batches_and_training_still_moves(studio):
    thread, order = studio.runtime.model, []

    def work(name, seconds):
        order.append(name)
        time.sleep(seconds)

    async def ask():
        while True:
            await thread.call(work, "q", 0.001)

    async def both():
        asking = asyncio.create_task(ask())
        for _ in range(3):
            await thread.call_patiently(work, "T", 0.3)
        asking.cancel()

    studio.runtime.submit(both()).result(timeout=60)
    assert all(len(between) > 2 for between in "".join(order).split("T")[1:3])
