"""Checking a page that a model wrote: no errors, not blank, and the required parts present."""

import asyncio
import base64
import json
import mimetypes
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote, urlsplit

from engine.assistant.chrome import DevTools, Json, Refused, find_browser, open_tab
from engine.errors import InputError

__all__ = ["Rendered", "find_browser", "render"]

ORIGIN = "https://page.invalid/"
WIDTH, HEIGHT = 1024, 640
PAGE_SECONDS, SETTLE_SECONDS = 30.0, 0.4
MAX_PROBLEMS, MAX_CHARS = 8, 240
LEAST_INK = 16  # pixels that stand out from the background: about one letter
POLICY = (
    "default-src 'self' 'unsafe-inline' 'unsafe-eval' data: blob:; form-action 'self'; "
    "sandbox allow-scripts allow-same-origin allow-forms allow-modals allow-pointer-lock"
)

# These run in a world of their own, which shares the page's elements but none of its scripts' objects.
# A link such as mailto: makes no request to intercept, and would open another program.
STAY = """navigation.addEventListener("navigate", event => {
  if (event.destination.sameDocument || event.destination.url.startsWith(ORIGIN)) return;
  event.preventDefault();
  console.error(`Leaving the page for ${event.destination.url} is not allowed`);
})""".replace("ORIGIN", json.dumps(ORIGIN))
FOUND = """selectors => selectors.map(selector => {
  try { return Document.prototype.querySelector.call(document, selector) !== null } catch { return null }
})"""
INK = """async png => {
  const image = await createImageBitmap(new Blob([Uint8Array.from(atob(png), letter => letter.charCodeAt(0))]));
  const canvas = new OffscreenCanvas(image.width, image.height).getContext("2d", {willReadFrequently: true});
  canvas.drawImage(image, 0, 0);
  const {data} = canvas.getImageData(0, 0, image.width, image.height), apart = i => Math.abs(data[i] - data[i % 4]);
  let ink = 0;
  for (let i = 0; i < data.length; i += 4) ink += apart(i) + apart(i + 1) + apart(i + 2) > 24;
  return Math.min(ink, data.length / 4 - ink);
}"""


@dataclass(frozen=True)
class Rendered:
    problems: tuple[str, ...]  # a sentence each; none means that it passed
    screenshot: bytes  # PNG; empty if the page never came to rest


def _line(text: str) -> str:
    return " ".join(text[: 4 * MAX_CHARS].replace(ORIGIN, "").split())[:MAX_CHARS].rstrip(".")


def _shown(value: Json) -> str:
    """A JavaScript value, without the stack that an error carries."""
    return str(value.get("description", value.get("value", value["type"]))).partition("\n    at ")[0]


class _Visit:
    def __init__(self, tools: DevTools, session: str, frame: str, files: Mapping[str, bytes]) -> None:
        self.tools, self.session, self.frame, self.files = tools, session, frame, files
        self.problems: list[str] = []
        self.screenshot, self.loaded = b"", asyncio.Event()

    def note(self, problem: str) -> None:
        if problem not in self.problems and len(self.problems) < MAX_PROBLEMS:
            self.problems.append(problem)

    def hear(self, method: str, event: Json) -> None:
        match method:
            case "Fetch.requestPaused":
                self._serve(event["requestId"], event["request"]["url"])
            case "Page.loadEventFired":
                self.loaded.set()
            case "Page.javascriptDialogOpening":
                self.note(f"The page opened a dialog with {event['type']}(), which stops it until someone answers.")
                self.tools.send("Page.handleJavaScriptDialog", self.session, accept=False)
            case "Runtime.exceptionThrown":
                details = event["exceptionDetails"]
                said = _shown(details["exception"]) if "exception" in details else details["text"]
                where = f"line {details['lineNumber'] + 1} of {_line(details.get('url', '')) or 'the page'}"
                self.note(f"An error was not caught at {where}: {_line(said)}.")
            case "Runtime.consoleAPICalled" if event["type"] in ("error", "assert"):
                self.note(f"The console shows an error: {_line(' '.join(map(_shown, event['args'])))}.")
            case "Log.entryAdded" if event["entry"]["level"] == "error":
                entry = event["entry"]
                if entry["source"] == "network":
                    self.note(f"The page could not load {_line(entry.get('url', 'a file'))}.")
                else:
                    self.note(f"The browser reported an error: {_line(entry['text'])}.")
            case "Inspector.targetCrashed":
                self.note("The page crashed its tab, perhaps by using too much memory.")
                self.tools.send("Browser.close")

    def _serve(self, request: str, url: str) -> None:
        name = unquote(urlsplit(url).path).removeprefix("/")
        if not url.startswith(ORIGIN) or name not in self.files:
            self.tools.send("Fetch.failRequest", requestId=request, errorReason="BlockedByClient")
            if url.startswith(ORIGIN):  # any other may be the browser's own; the page's break the policy, and show so
                self.note(f"The page could not load {_line(url)}.")
            return
        kind = mimetypes.guess_type(name or "index.html")[0] or "application/octet-stream"
        headers = {"Content-Type": f"{kind}; charset=utf-8", "Content-Security-Policy": POLICY}
        self.tools.send(
            "Fetch.fulfillRequest",
            requestId=request,
            responseCode=200,
            responseHeaders=[{"name": header, "value": value} for header, value in headers.items()],
            body=base64.b64encode(self.files[name]).decode(),
        )

    async def ask(self, function: str, argument: Any) -> Any:
        call, session = self.tools.call, self.session
        world = (await call("Page.createIsolatedWorld", session, frameId=self.frame))["executionContextId"]
        source = f"({function})({json.dumps(argument)})"
        answer = await call(
            "Runtime.evaluate", session, expression=source, contextId=world, awaitPromise=True, returnByValue=True
        )
        if "exceptionDetails" in answer:
            raise Refused(_line(_shown(answer["result"])))
        return answer["result"]["value"]

    async def prepare(self, required: Sequence[str]) -> None:
        call, session = self.tools.call, self.session
        for selector, found in zip(required, await self.ask(FOUND, required), strict=True):
            if found is None:
                raise InputError(f"“{selector}” is not a CSS selector.")
        size = {"width": WIDTH, "height": HEIGHT, "deviceScaleFactor": 1, "mobile": False}
        await call("Emulation.setDeviceMetricsOverride", session, **size)
        await call("Page.addScriptToEvaluateOnNewDocument", session, source=STAY, worldName="hone")
        await call("Browser.setDownloadBehavior", behavior="deny")
        for domain in ("Runtime", "Log", "Inspector"):
            await call(f"{domain}.enable", session)
        self.tools.listener = self.hear
        await call("Fetch.enable")  # on the browser, not the tab, so that it covers workers too

    async def check(self, required: Sequence[str]) -> None:
        await self.tools.call("Page.navigate", self.session, url=ORIGIN)
        while not self.loaded.is_set() and not self.tools.reading.done():
            await asyncio.sleep(0.02)
        await asyncio.sleep(SETTLE_SECONDS)
        png = (await self.tools.call("Page.captureScreenshot", self.session))["data"]
        self.screenshot = base64.b64decode(png)
        if await self.ask(INK, png) < LEAST_INK:
            self.note("The page is blank: it shows a single colour.")
        for selector, found in zip(required, await self.ask(FOUND, required), strict=True):
            if not found:
                self.note(f"Nothing on the page matches the selector {selector}.")


async def render(html: str, required: Sequence[str] = (), files: Mapping[str, bytes] = {}) -> Rendered:
    """`files` are served beside the page, and nothing else is within its reach."""
    page = html.encode(errors="replace")
    served = {"favicon.ico": b"", "index.html": page, **files, "": page}  # the browser asks for an icon unbidden
    async with open_tab() as tab:
        visit = _Visit(*tab, served)
        await visit.prepare(list(required))
        try:
            async with asyncio.timeout(PAGE_SECONDS):
                await visit.check(list(required))
        except TimeoutError:
            visit.note(f"The page was still busy after {PAGE_SECONDS:g} seconds: a script may never end.")
        except Refused as error:
            visit.note(f"The page could not be inspected: {_line(str(error))}.")
        return Rendered(tuple(visit.problems), visit.screenshot)
