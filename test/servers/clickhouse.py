"""Serves chdb, which is ClickHouse's own engine as a Python package, through ClickHouse's HTTP interface.

It only translates. Each request gets a connection of its own, with the request's database, settings and
external tables, and its statement reaches the engine as it was sent. There are no users and no TLS.

Usage: python clickhouse.py HOST:PORT FOLDER
"""

import re
import sys
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import chdb

ADDRESS, FOLDER = sys.argv[1:]


def quote(text: str, mark: str) -> str:
    return mark + text.replace("\\", "\\\\").replace(mark, "\\" + mark) + mark


def external_tables(body: bytes, boundary: str) -> Iterator[tuple[str, bytes]]:
    """Yields the name and the data of each part of a multipart form."""
    for part in (b"\r\n" + body).split(b"\r\n--" + boundary.encode())[1:-1]:
        headers, _, data = part.partition(b"\r\n\r\n")
        yield re.findall(r' name="([^"]*)"', headers.decode())[0], data


def run(parameters: dict[str, str], body: bytes, boundary: str | None) -> bytes:
    statement = parameters.pop("query", "")
    output = parameters.pop("default_format", "TabSeparated")
    parameters.pop("wait_end_of_query", None)  # every answer here waits for the end
    with chdb.connect(FOLDER) as connection:
        connection.query("USE " + quote(parameters.pop("database", "default"), "`"))
        if boundary is None:
            statement += body.decode()
        else:
            for name, data in external_tables(body, boundary):
                connection.query(f"CREATE TEMPORARY TABLE {name} ({parameters.pop(name + '_structure')})")
                with connection.send_insert(f"INSERT INTO {name}", parameters.pop(name + "_format")) as insert:
                    insert.append(data)
                    insert.finish()
        if parameters:
            connection.query("SET " + ", ".join(name + " = " + quote(value, "'") for name, value in parameters.items()))
        return bytes(connection.query(statement, output).bytes())


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self) -> None:
        length = int(self.headers.get("Content-Length", 0))
        body = self.rfile.read(length)
        if len(body) < length:  # the client has gone
            self.close_connection = True
            return
        try:
            answer = run(dict(parse_qsl(urlsplit(self.path).query)), body, self.headers.get_boundary())
            self.send_response(200)
        except RuntimeError as error:
            answer = str(error).encode()
            self.send_response(500)
            for code in re.findall(r"^Code: (\d+)", str(error)):
                self.send_header("X-ClickHouse-Exception-Code", code)
        self.send_header("Content-Length", str(len(answer)))
        self.end_headers()
        self.wfile.write(answer)

    def log_message(self, format: str, *args: object) -> None:
        pass


# The engine stops when its last connection closes, so one stays open.
with chdb.connect(FOLDER):
    host, _, port = ADDRESS.rpartition(":")
    ThreadingHTTPServer.request_queue_size = 128
    ThreadingHTTPServer((host, int(port)), Handler).serve_forever()
