"""A JSON server on loopback that answers from a function."""

import json
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit


@contextmanager
def serving(answer):
    """`answer(path, query, headers)` gives a status, a body and, optionally, headers."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            url = urlsplit(self.path)
            self.rfile.read(int(self.headers.get("content-length", 0)))
            status, body, *headers = answer(url.path, parse_qs(url.query), self.headers)
            with suppress(OSError):
                self.send_response(status)
                for name, value in dict(*headers).items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(json.dumps(body).encode())

        do_POST = do_GET

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def page_of(records, cursor):
    """Pages of 100, of which the third is empty. Returns the page and the next cursor."""
    pages = [records[start : start + 100] for start in range(0, len(records), 100)] or [[]]
    if len(pages) > 2:
        pages.insert(2, [])
    number = int(cursor or 0)
    return pages[number], str(number + 1) if number + 1 < len(pages) else None
