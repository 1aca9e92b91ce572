"""Nothing here opens a socket: names go to a stub, and requests to a mock."""

import asyncio
import gzip
import socket

import httpx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from engine.assistant import web
from engine.assistant.licences import is_permissive, licence_in
from engine.assistant.web import Hit, Web
from engine.errors import InputError

PUBLIC, OTHER = "93.184.216.34", "2606:2800:220:1::1"


class Site:
    def __init__(self, answer=lambda request: httpx.Response(200, text="hello"), **names):
        self.requests, self.logged = [], []

        async def resolve(host, port, **_):
            if host == "missing.test":
                raise socket.gaierror
            return [(0, 0, 0, "", (address, port)) for address in names.get(host.split(".")[0], [PUBLIC])]

        def handle(request):
            self.requests.append(request)
            return answer(request)

        self.web = Web(resolve, httpx.MockTransport(handle), self.logged.append)

    def fetch(self, url="https://a.test/"):
        return asyncio.run(self.web.fetch(url))


def serving(**response):
    return Site(lambda request: httpx.Response(**{"status_code": 200, **response}))


@pytest.mark.parametrize(
    "address",
    """127.0.0.1 0.0.0.0 10.1.2.3 172.16.0.9 192.168.1.9 169.254.7.7 100.64.0.9 224.0.0.9 240.0.0.9 192.0.0.99
    198.18.0.9 :: ::1 fe80::9 fc00::9 fec0::9 ff0e::9 ::ffff:10.1.2.3 ::10.1.2.3 2002:a01:203:: 64:ff9b::a01:203
    64:ff9b:1::9 2001::9 2001:db8::9""".split(),
)
def test_an_address_that_is_not_public_is_refused_however_it_is_reached(address):
    site = Site(a=[PUBLIC, address])
    for url in ("http://a.test/", f"http://[{address}]/" if ":" in address else f"http://{address}/"):
        with pytest.raises(InputError, match="private or reserved"):
            site.fetch(url)
    assert site.requests == site.logged == []


@pytest.mark.parametrize(
    ("url", "why"),
    [
        ("ftp://b.test/", "http://"),
        ("https://me:word@b.test/", "password"),
        ("https://b.test:8443/", "ports 80 and 443"),
        ("https://inner.test/", "private"),
        ("https://missing.test/", "Cannot find"),
        ("https://b.test:port/", "not a valid"),
    ],
)
def test_a_redirect_is_checked_like_a_first_request(url, why):
    site = Site(lambda request: httpx.Response(302, headers={"location": url}), inner=["10.1.2.3"])
    for start in (url, "https://a.test/"):
        with pytest.raises(InputError, match=why):
            site.fetch(start)
    assert site.logged == ["https://a.test/"] and len(site.requests) == 1


def test_it_connects_to_the_checked_address_under_the_right_name_without_cookies():
    def answer(request):
        if request.url.path == "/":
            return httpx.Response(301, headers={"location": "//xn--bcher-kva.test/x.py", "set-cookie": "a=1"})
        if request.url.host == PUBLIC:
            raise httpx.ConnectError("no route")
        return httpx.Response(200, text="# SPDX-License-Identifier: MIT\n")

    site = Site(answer, **{"xn--bcher-kva": [PUBLIC, OTHER]})
    page, last = site.fetch(), site.requests[-1]
    assert site.logged == ["https://a.test/", page.url] and (page.kind, page.licence) == ("python", "MIT")
    assert last.url.host == OTHER and last.headers["host"] == last.extensions["sni_hostname"] == "xn--bcher-kva.test"
    assert "cookie" not in last.headers


@pytest.mark.parametrize(
    ("response", "why"),
    [
        ({"status_code": 404}, "404 Not Found"),
        ({"status_code": 302, "headers": {"location": "/again"}}, "redirects more"),
        ({"content": b"x" * 2**21}, "larger than"),
        ({"stream": httpx.ByteStream(gzip.compress(b"x" * 2**21)), "headers": {"content-encoding": "gzip"}}, "larger"),
        ({"stream": httpx.ByteStream(b"plain"), "headers": {"content-encoding": "gzip"}}, "Cannot fetch"),
        ({"content": b"x", "headers": {"content-type": "image/png"}}, "not a web page"),
    ],
)
def test_a_bad_answer_is_one_sentence(response, why, monkeypatch):
    monkeypatch.setattr(web, "MAX_MB", 1)
    with pytest.raises(InputError, match=why):
        serving(**response).fetch()


def test_a_page_that_drips_runs_out_of_time(monkeypatch):
    async def drip():
        while True:
            yield await asyncio.sleep(0.01, b"x")

    monkeypatch.setattr(web, "MAX_SECONDS", 0.05)
    with pytest.raises(InputError, match="in time"):
        serving(content=drip()).fetch()


def test_html_becomes_markdown():
    markup = """<title>Café</title><nav>Menu</nav><script>x()</script><h2>Use <code>f</code></h2><!-- no -->
    <ul><li><p>One <b>bo</b>ld</p></li></ul>Then:<div class="highlight-python">
<pre>def f():<br>    <i>return</i> 1 &lt; 2
</pre></div><footer><a rel="license" href="https://creativecommons.org/licenses/by/4.0/">Terms</a></footer>"""
    headers = {"content-type": "text/html; charset=latin-1", "content-encoding": "gzip"}
    page = serving(content=gzip.compress(markup.encode("latin-1")), headers=headers).fetch()
    assert (page.title, page.kind, page.licence) == ("Café", "html", "CC-BY-4.0")
    assert page.text == "## Use `f`\n\n- One bold\n\nThen:\n\n```python\ndef f():\n    return 1 < 2\n```"


PARTS = "<pre> </pre> <h1> <li> <br> <code> ``` <![x <!-- <a rel=license> &# é \n Licensed under MIT".split(" ")


@given(st.lists(st.sampled_from(PARTS)).map(" ".join), st.text(max_size=20))
def test_any_page_and_any_address_gives_a_page_or_a_refusal(markup, rest):
    try:
        assert serving(html=markup).fetch(f"http://{rest}").kind == "html"
    except InputError as error:
        assert str(error).endswith(".")
    assert isinstance(licence_in(markup), str)


def test_search_asks_wikipedia_or_the_users_engine_through_the_guard():
    site = serving(json={"pages": [{"key": "C#", "title": "C#", "excerpt": '<span class="m">a</span> &amp; b'}]})
    assert asyncio.run(site.web.search("a & b")) == [Hit("https://en.wikipedia.org/wiki/C%23", "C#", "a & b")]
    assert site.requests[0].url.params["q"] == "a & b"
    site = serving(json={"results": [{"url": url, "title": "T"} for url in ("magnet:x", "http://b.test", "http://c")]})
    assert asyncio.run(site.web.search("a", 1, "https://s.test/")) == [Hit("http://b.test", "T", "")]
    assert site.logged == ["https://s.test/search?format=json&q=a"]
    for engine, why in (("http://10.1.2.3", "private"), ("", "search results")):
        with pytest.raises(InputError, match=why):
            asyncio.run(site.web.search("a", engine=engine))


MIT = "Permission is hereby granted, free of charge, to any person\n# obtaining a copy of this software"


@pytest.mark.parametrize(
    ("text", "licence"),
    [
        ("/* SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception */", "Apache-2.0"),
        ("# SPDX-License-Identifier: (MIT OR GPL-2.0-only)", "GPL-2.0-only"),
        ("<!-- SPDX-License-Identifier: ISC --><p>Hello", "ISC"),
        (f"# {MIT}", "MIT"),
        ('# Copyright Someone\n#\n# Licensed under the Apache License, Version 2.0 (the "License");', "Apache-2.0"),
        ("<p>This page is licensed under the Python Software Foundation License Version 2.", "PSF-2.0"),
        ("<p>Text is available under the <a>Creative Commons Attribution-ShareAlike 4.0 License</a>", "CC-BY-SA-4.0"),
        (f'<p>{MIT}<link rel="license" href="//creativecommons.org/licenses/by-nc-sa/3.0/">', "CC-BY-NC-SA-3.0"),
        ("This project is released under the MIT licence. This file is licensed under GPLv2.", "GPL-2.0-only"),
        (f'<p>{MIT}<a rel="license" href="/terms">Terms</a>', ""),
        (f"<p>It reads:<pre>{MIT}</pre>", ""),
        ("Add this:\n```\n# SPDX-License-Identifier: MIT\n```", ""),
        ("She studied at MIT. The MIT License is short. React is licensed under the MIT License.", ""),
        ("This code is not licensed under the MIT License.", ""),
    ],
)
def test_a_text_has_only_the_licence_that_it_gives_itself(text, licence):
    assert licence_in(text) == licence


def test_permissive_licences():
    assert all(map(is_permissive, "MIT BSD-3-Clause Apache-2.0 ISC 0BSD PSF-2.0 CC0-1.0 Unlicense CC-BY-4.0".split()))
    assert not any(map(is_permissive, ["", "own", "CC-BY-SA-4.0", "CC-BY-NC-4.0", "GPL-3.0-only", "MIT AND GPL-2.0"]))
