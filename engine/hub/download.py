"""Downloading a model into the Hugging Face cache, with progress, and resuming where a cancel or a crash left off.

The hub's own client throws a partial file away, so the weights are fetched here and left where it looks for them.
"""

import asyncio
import hashlib
import threading
from collections.abc import Callable, Iterator
from pathlib import Path

from filelock import FileLock

from engine.errors import InputError
from engine.hub.files import ModelFiles, hub_error, weight_files

# No *.py: a repository's own code is neither fetched nor run.
SMALL_FILES = ["*.json", "*.model", "*.tiktoken", "*.txt", "*.jinja"]
CHUNK_BYTES = 2**20

OnBytes = Callable[[int, int], None]  # so far, and in all


async def download(files: ModelFiles, progress: OnBytes) -> None:
    """`progress` is called on the event loop's thread."""
    loop, cancelled = asyncio.get_running_loop(), threading.Event()

    def work() -> None:
        for done, total in _fetch_all(files):
            if cancelled.is_set():
                return
            loop.call_soon_threadsafe(progress, done, total)

    try:
        await asyncio.to_thread(work)
    except InputError:
        raise
    except Exception as error:
        raise hub_error(files.name, error) from None
    finally:
        cancelled.set()


def _fetch_all(files: ModelFiles) -> Iterator[tuple[int, int]]:
    import huggingface_hub as hub

    hub.utils.disable_progress_bars()
    hub.snapshot_download(files.name, revision=files.revision, allow_patterns=SMALL_FILES)
    urls = {name: hub.hf_hub_url(files.name, name, revision=files.revision) for name in weight_files(files.folder)}
    about = {name: hub.get_hf_file_metadata(url) for name, url in urls.items()}
    total, before = sum(file.size or 0 for file in about.values()), 0
    for name, file in about.items():
        blob = files.folder.parents[1] / "blobs" / Path(str(file.etag)).name
        with FileLock(blob.with_suffix(".hone-lock")):
            if not blob.exists():
                yield from ((before + done, total) for done in _fetch(urls[name], blob, file.size or 0))
        hub.hf_hub_download(files.name, name, revision=files.revision)  # finds the blob, and links it
        before += file.size or 0


def _fetch(url: str, blob: Path, size: int) -> Iterator[int]:
    import huggingface_hub as hub

    partial = blob.with_suffix(".partial")
    with partial.open("ab") as file:
        if file.tell() < size:
            headers = hub.utils.build_hf_headers(headers={"Range": f"bytes={file.tell()}-"})
            with hub.get_session().stream("GET", url, headers=headers, follow_redirects=True, timeout=30) as response:
                response.raise_for_status()
                if response.status_code != 206:  # the server is sending all of it again
                    file.seek(file.truncate(0))
                for chunk in response.iter_bytes(CHUNK_BYTES):
                    file.write(chunk)
                    yield file.tell()
    with partial.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    if partial.stat().st_size != size or (len(blob.name) == len(digest) and blob.name != digest):  # a large file's etag
        partial.unlink()
        raise InputError(f"The download of {url} arrived damaged. Try again.")
    partial.replace(blob)
