"""This side of relay.py. The port is chosen here, so nothing in the room can ask for another."""

import asyncio
import struct
from contextlib import suppress

MAX_FRAME, MAX_CONNECTIONS = 2**16, 64


async def carry(process: asyncio.subprocess.Process, port: int) -> None:
    inward, outward = process.stdin, process.stdout
    assert inward and outward
    writers: dict[int, asyncio.StreamWriter] = {}

    async def answer(number: int, reader: asyncio.StreamReader) -> None:
        with suppress(OSError):
            while data := await reader.read(MAX_FRAME):
                inward.write(struct.pack("!II", number, len(data)) + data)
                await inward.drain()
        if not inward.is_closing():
            inward.write(struct.pack("!II", number, 0))

    async with asyncio.TaskGroup() as answering:
        try:
            while len(writers) <= MAX_CONNECTIONS:
                number, size = struct.unpack("!II", await outward.readexactly(8))
                data = await outward.readexactly(min(size, MAX_FRAME))
                if data and number not in writers:
                    reader, writers[number] = await asyncio.open_connection("127.0.0.1", port)
                    answering.create_task(answer(number, reader))
                if data and not writers[number].is_closing():
                    writers[number].write(data)
                elif not data and number in writers:
                    writers.pop(number).close()
        except (asyncio.IncompleteReadError, OSError):
            pass  # the program has ended, or its episode has
        finally:
            inward.close()
            for writer in writers.values():
                writer.close()
