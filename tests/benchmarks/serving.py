"""`hone serve` beside `mlx_lm.server`, then under abuse: `python -m tests.benchmarks.serving [speed|soak]...`."""

import asyncio
import json
import os
import random
import socket
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import psutil
from transformers import AutoTokenizer

from engine.bench import filler
from engine.hub.files import find_model
from engine.planning.machine import CPU_MODEL
from tests.benchmarks.programs import HONE, peer, show

SYSTEM_TOKENS, NEW_TOKENS, ROUNDS = 400, 48, 3
TOPICS = ["volcanoes", "chess", "bread", "sailing", "bees", "jazz", "glaciers", "trains"]
KINDS = ["a long story", "a detailed essay", "a long letter", "a full lecture"]
PATHS = ["/v1/chat/completions", "/v1/responses", "/anthropic/v1/messages"]


@contextmanager
def serving(command):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with subprocess.Popen(list(map(str, command(port))), stderr=subprocess.DEVNULL) as process:
        try:
            while process.poll() is None:
                with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                    break
                time.sleep(0.2)
            yield f"http://127.0.0.1:{port}", psutil.Process(process.pid)
        finally:
            process.terminate()


def hone(port):
    return [HONE, "serve", "--port", port]


async def throughput(url, model, system, clients):
    """Tokens a second, for clients that each ask new questions in turn. The first round warms up, and is left out."""
    async with httpx.AsyncClient(base_url=url, timeout=600, trust_env=False) as http:

        async def client(topic, kinds):
            tokens = 0
            for kind in kinds:
                messages = [
                    {"role": "system", "content": system},
                    {"role": "user", "content": f"Write {kind} about {topic}."},
                ]
                asked = {"model": model, "messages": messages, "max_tokens": NEW_TOKENS, "temperature": 0.7}
                tokens += (await http.post(PATHS[0], json=asked)).json()["usage"]["completion_tokens"]
            return tokens

        topics = TOPICS[:clients] if clients > 1 else ["rivers"]
        await client(topics[0], KINDS[:1])
        started = time.perf_counter()
        return sum(await asyncio.gather(*(client(t, KINDS[1:][:ROUNDS]) for t in topics))) / (
            time.perf_counter() - started
        )


def speed(scratch):
    folder = str(find_model(CPU_MODEL).folder)
    system = filler(AutoTokenizer.from_pretrained(folder), SYSTEM_TOKENS, 0)

    def theirs(port):
        (scratch / "job.json").write_text(json.dumps({"folder": folder, "port": port}), encoding="utf-8")
        return [*peer("mlx_lm_server.py"), scratch / "job.json"]

    for name, command, model in (("Hone", hone, CPU_MODEL), ("mlx_lm.server", theirs, "default_model")):
        with serving(command) as (url, _):
            rates = {f"{n} at once": asyncio.run(throughput(url, model, system, n)) for n in (1, 8)}
        show(f"{name}, tokens a second", rates)


async def abuse(url, process, total=1000, clients=16):
    rng, endings, resident = random.Random(0), Counter(), {}
    numbers = iter(range(1, total + 1))

    async def client(http):
        for number in numbers:
            kind, path = rng.choice(["whole", "streamed", "dropped", "dropped stream", "malformed"]), rng.choice(PATHS)
            text, limit = " ".join(rng.choices(TOPICS, k=rng.randint(1, 40))), 500 if "dropped" in kind else 3
            asked = {"model": CPU_MODEL, "messages": [{"role": "user", "content": text}], "input": text}
            body = json.dumps(asked | {"max_tokens": limit, "max_output_tokens": limit, "stream": "stream" in kind})
            try:
                async with asyncio.timeout(rng.uniform(0.01, 0.6) if "dropped" in kind else 120):
                    reply = await http.post(
                        path, content=body[: rng.randrange(len(body))] if kind == "malformed" else body
                    )
                endings[kind, reply.status_code] += 1
            except TimeoutError:
                endings[kind, "gave up"] += 1
            if number % 200 == 0:
                resident[f"GB after {number}"] = process.memory_info().rss / 1e9

    async with httpx.AsyncClient(base_url=url, timeout=None, trust_env=False) as http:
        await http.post(PATHS[1], json={"model": CPU_MODEL, "input": "Hi", "max_output_tokens": 1})
        await asyncio.gather(*(client(http) for _ in range(clients)))
        await asyncio.sleep(2)
        print(dict(endings))
        show("soak", resident | {"left under way": (await http.get("/api/health")).json()["requests"]})


def soak(_):
    with serving(hone) as (url, process):
        asyncio.run(abuse(url, process))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as home:
        os.environ["HONE_HOME"] = home
        subprocess.run([HONE, "models", "pull", CPU_MODEL], check=True)
        for name in sys.argv[1:] or ("speed", "soak"):
            globals()[name](Path(home))
