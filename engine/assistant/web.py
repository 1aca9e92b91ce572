"""Fetching and searching the public web, and never this machine or its network."""

import asyncio
import html
import json
import re
import socket
import zlib
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from pathlib import PurePosixPath
from typing import Any
from urllib.parse import quote

import httpx

from engine.assistant.licences import licence_in, parse_html
from engine.errors import InputError

MAX_SECONDS, CONNECT_SECONDS, MAX_REDIRECTS, MAX_MB = 20.0, 6.0, 5, 5
HEADERS = {"User-Agent": "Hone (a desktop assistant; requests are made for its user)", "Accept-Encoding": "gzip"}
WIKIPEDIA = "https://en.wikipedia.org"
NAT64, UNICAST = ip_network("64:ff9b::/96"), ip_network("2000::/3")
RESERVED = [ip_network(block) for block in ("192.0.0.0/24", "192.88.99.0/24", "3fff::/20")]  # Python 3.11 misses them
KINDS = {".py": "python", "text/x-python": "python", ".md": "markdown", "text/markdown": "markdown"}
CLUTTER = "script, style, title, nav, footer, template, noscript, svg, button, [role=navigation], .headerlink"
BLOCKS = "p div li tr dt dd ul ol table blockquote section article header figure h1 h2 h3 h4 h5 h6".split()


@dataclass(frozen=True)
class Page:
    url: str  # after redirects
    title: str
    text: str  # of an HTML page, what can be read, as Markdown
    kind: str  # html, markdown, python or text
    licence: str  # an SPDX id, or empty


@dataclass(frozen=True)
class Hit:
    url: str
    title: str
    snippet: str


def _is_public(address: IPv4Address | IPv6Address) -> bool:
    if isinstance(address, IPv6Address):
        inner = IPv4Address(address.packed[-4:]) if address in NAT64 else address.ipv4_mapped or address.sixtofour
        if inner or address not in UNICAST:
            return inner is not None and _is_public(inner)
    return address.is_global and not address.is_multicast and not any(address in block for block in RESERVED)


def _fenced(pre: Any) -> str:
    for line_break in pre.find_all("br"):
        line_break.replace_with("\n")
    code, near = pre.get_text().strip("\r\n"), [pre.code, pre, pre.parent, pre.parent.parent]
    classes = " ".join(name for tag in near if tag for name in tag.get("class", ()))
    language = re.search(r"\b(?:language|lang|highlight(?:-source)?)-(\w+)", classes)
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", code))])
    return f"{fence}{language[1] if language else ''}\n{code}\n{fence}"


def _readable(markup: str) -> tuple[str, str]:
    """A page's title, and its text."""
    from bs4 import NavigableString, Tag

    soup = parse_html(markup)
    title = " ".join(named.get_text().split()) if (named := soup.title or soup.h1) else ""
    clutter = set(map(id, soup.select(CLUTTER)))
    blocks: list[str] = []
    words: list[str] = []
    stack: list[Any] = [None, soup.select_one("main, [role=main]") or soup]  # None ends a block; a str is one
    while stack:
        node = stack.pop()
        if node is None:
            if (line := " ".join("".join(words).split())).strip("#- "):
                blocks.append(line)
            words = ["- "] * (line == "-")  # an item's text may be in a paragraph of its own
        elif type(node) is str:
            blocks.append(node)
        elif type(node) is NavigableString:  # not a comment
            words.append(node)
        elif not isinstance(node, Tag) or id(node) in clutter:
            continue
        elif node.name == "pre":
            stack += [_fenced(node), None]
        elif node.name in BLOCKS:
            mark = "#" * int(node.name[1]) + " " if node.name[1:].isdigit() else "- " * (node.name == "li")
            stack += [None, *reversed(node.contents), NavigableString(mark), None]
        else:
            edge = NavigableString({"code": "`", "br": " ", "td": " ", "th": " "}.get(node.name, ""))
            stack += [edge, *reversed(node.contents), edge]
    return title, "\n\n".join(blocks)


def _page(url: httpx.URL, response: httpx.Response, body: bytes) -> Page:
    from bs4 import UnicodeDammit

    media = response.headers.get("content-type", "").partition(";")[0].strip().lower()
    if not re.fullmatch(r"|text/.+|application/(.+\+)?(json|xml|javascript)", media) or b"\0\0" in body[:1024]:
        raise InputError(f"{url} is not a web page or text.")
    is_html, path = "html" in media or (not media and body.lstrip()[:1] == b"<"), PurePosixPath(url.path)
    stated = [response.charset_encoding] if response.charset_encoding else []
    text = UnicodeDammit(body, stated, is_html=is_html, user_encodings=["utf-8"]).unicode_markup or ""
    title, shown = _readable(text) if is_html else ("", text)
    kind = "html" if is_html else KINDS.get(media) or KINDS.get(path.suffix.lower(), "text")
    return Page(str(url), title or path.name or url.host, shown, kind, licence_in(text))


async def _body(url: httpx.URL, response: httpx.Response) -> bytes:
    """Unpacked here, since httpx would unpack a chunk whatever it grows to."""
    body, most = bytearray(), int(MAX_MB * 2**20)
    assert isinstance(response.stream, httpx.AsyncByteStream)
    async for chunk in response.stream:
        body += chunk
        if len(body) > most:
            break
    if len(body) <= most and response.headers.get("content-encoding", "").lower() not in ("", "identity"):
        body[:] = zlib.decompressobj(32 + zlib.MAX_WBITS).decompress(body, most + 1)
    if len(body) > most:
        raise InputError(f"{url} is larger than the limit of {MAX_MB} MB.")
    return bytes(body)


class Web:
    def __init__(
        self,
        resolve: Callable[..., Awaitable[Any]] | None = None,  # called, and answers, as loop.getaddrinfo
        transport: httpx.AsyncBaseTransport | None = None,
        on_request: Callable[[str], None] | None = None,
    ) -> None:
        self._resolve, self._transport, self._on_request = resolve, transport, on_request

    async def fetch(self, url: str) -> Page:
        return await asyncio.to_thread(_page, *await self._get(url))

    async def search(self, query: str, limit: int = 5, engine: str = "") -> list[Hit]:
        """Wikipedia, unless `engine` is the address of a SearXNG server that answers in JSON."""
        if not query.strip() or limit < 1:
            raise InputError("A search needs some words, and a limit of one result or more.")
        words = quote(query.strip(), safe="", errors="replace")
        if engine:
            url = f"{engine.strip().rstrip('/').removesuffix('/search')}/search?format=json&q={words}"
        else:
            url = f"{WIKIPEDIA}/w/rest.php/v1/search/page?limit={min(limit, 100)}&q={words}"
        final, _, body = await self._get(url)
        try:
            if engine:
                rows = [(row["url"], row["title"], row.get("content")) for row in json.loads(body)["results"]]
            else:
                pages = json.loads(body)["pages"]
                rows = [(f"{WIKIPEDIA}/wiki/{quote(row['key'])}", row["title"], row.get("excerpt")) for row in pages]
            return [
                Hit(link, str(title), " ".join(html.unescape(re.sub("</?span[^<>]*>", "", snippet or "")).split()))
                for link, title, snippet in rows
                if link.startswith(("http://", "https://"))
            ][:limit]
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            raise InputError(f"{final.host} did not answer with search results in JSON.") from None

    async def _get(self, address: str) -> tuple[httpx.URL, httpx.Response, bytes]:
        name = "the page"
        try:
            url = httpx.URL(address.strip())
            async with asyncio.timeout(MAX_SECONDS):
                for _ in range(MAX_REDIRECTS + 1):
                    name = url.host
                    async with AsyncExitStack() as closing:
                        response = await self._send(url, closing)
                        if response.is_success:
                            return url, response, await _body(url, response)
                    if not response.has_redirect_location:
                        raise InputError(f"{url} answered {response.status_code} {response.reason_phrase}.")
                    url = url.join(response.headers["location"])
        except (httpx.InvalidURL, ValueError):
            raise InputError("That is not a valid web address, or it redirects to one that is not.") from None
        except (TimeoutError, httpx.TimeoutException):
            raise InputError(f"{name} did not answer in time.") from None
        except (httpx.HTTPError, OSError, zlib.error) as error:
            raise InputError(f"Cannot fetch from {name}: {str(error).rstrip('.') or type(error).__name__}.") from None
        raise InputError(f"The page redirects more than {MAX_REDIRECTS} times.")

    async def _checked_addresses(self, url: httpx.URL, host: str) -> list[str]:
        if url.scheme not in ("http", "https") or not host:
            raise InputError("Hone fetches only addresses that start with http:// or https:// and name a host.")
        if url.userinfo:
            raise InputError("Hone does not fetch an address that holds a user name or password.")
        if url.port not in (None, 80, 443):
            raise InputError(f"Hone fetches only from ports 80 and 443, not {url.port}.")
        try:
            found = [ip_address(host)]
        except ValueError:
            resolve, found = self._resolve or asyncio.get_running_loop().getaddrinfo, []
            with suppress(socket.gaierror):
                port = url.port or (443 if url.scheme == "https" else 80)
                found = [ip_address(entry[4][0]) for entry in await resolve(host, port, type=socket.SOCK_STREAM)]
        if not found:
            raise InputError(f"Cannot find {url.host}: check the address and the connection.")
        if not all(map(_is_public, found)):
            raise InputError(f"Hone does not fetch from {url.host}, which is a local, private or reserved address.")
        return list(dict.fromkeys(map(str, found)))

    async def _send(self, url: httpx.URL, closing: AsyncExitStack) -> httpx.Response:
        host = url.raw_host.decode("ascii")
        addresses = await self._checked_addresses(url, host)
        if self._on_request:
            self._on_request(str(url))
        # A bare transport has no cookies, proxies or netrc. A new one cannot reuse a connection made for another name.
        transport = self._transport or await closing.enter_async_context(httpx.AsyncHTTPTransport(trust_env=False))
        headers = {**HEADERS, "Host": url.netloc.decode("ascii")}
        extensions = {"sni_hostname": host.rstrip("."), "timeout": {"connect": CONNECT_SECONDS}}
        while True:  # by address, since a second look-up of the name could give another answer
            request = httpx.Request("GET", url.copy_with(host=addresses.pop(0)), headers=headers, extensions=extensions)
            try:
                response = await transport.handle_async_request(request)
            except (httpx.ConnectError, httpx.ConnectTimeout):
                if not addresses:
                    raise
            else:
                closing.push_async_callback(response.aclose)
                return response
