"""Starts `loquo serve` on a loopback port, and talks to it."""

import http.client
import json
import os
import socket
import subprocess
import tempfile
import time
from pathlib import Path

from harness import COMMAND

PATIENCE = 60  # seconds


def wait_until(condition):
    """Returns the condition's first true value."""
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.005)
    return value


def strict_json(text):
    def refuse(name):
        raise AssertionError(f"{name} is not JSON")

    return json.loads(text, parse_constant=refuse)


def parse_events(content):
    """The objects of a whole stream."""
    *events, done, nothing = content.decode().split("\n\n")
    assert (done, nothing) == ("data: [DONE]", "")
    assert all(event.startswith("data: {") and "\n" not in event for event in events)
    return [strict_json(event.removeprefix("data: ")) for event in events]


def parse_named_events(content):
    """The same, for the protocols whose events have the name of their type."""
    *events, nothing = (event.partition("\ndata: ") for event in content.decode().split("\n\n"))
    objects = [strict_json(data) for _, _, data in events]
    assert [name for name, _, _ in events] == [f"event: {each['type']}" for each in objects]
    assert nothing == ("", "", "")
    return objects


class Server:
    """A context manager. On leaving, the server must end cleanly at SIGTERM."""

    def __init__(self, *args, env=None, command=COMMAND):
        self.errors = tempfile.NamedTemporaryFile()  # noqa: SIM115
        self.process = subprocess.Popen(
            [*command, "serve", *map(str, args), "--port", "0"],
            stderr=self.errors,
            env={**os.environ, **(env or {})},
        )
        wait_until(lambda: self.process.poll() is not None or " at http" in self.log())
        assert self.process.poll() is None, self.log()
        self.url = self.log().split()[-1]
        self.port = int(self.url.rpartition(":")[2])

    def __enter__(self):
        return self

    def __exit__(self, failure, *_):
        try:
            if not failure:
                self.process.terminate()
                assert self.process.wait(PATIENCE) == 0, self.log()
        finally:
            self.process.kill()
            self.process.wait()
            print(self.log())
            self.errors.close()

    def log(self):
        return Path(self.errors.name).read_text()

    def connect(self):
        return http.client.HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE)

    def open_socket(self):
        return socket.create_connection(("127.0.0.1", self.port), timeout=PATIENCE)

    def send(self, path, body=None, *, method=None, headers=None):
        """Sends a request and returns its connection. A dict is sent as JSON."""
        connection = self.connect()
        method = method or ("GET" if body is None else "POST")
        content = json.dumps(body) if isinstance(body, dict) else body
        connection.request(method, path, content, headers or {})
        return connection

    def request(self, path, body=None, **options):
        """The response, with its bytes as `content`."""
        connection = self.send(path, body, **options)
        response = connection.getresponse()
        response.content = response.read()
        connection.close()
        return response

    def json(self, path, body=None, **options):
        response = self.request(path, body, **options)
        assert (response.status, response.headers["Content-Type"]) == (200, "application/json"), (
            response.content
        )
        return strict_json(response.content)

    def events(self, path, body):
        response = self.request(path, body | {"stream": True})
        assert response.status == 200, response.content
        assert response.headers.get_content_type() == "text/event-stream"
        return parse_events(response.content)

    def refuses(self, path, body=None, status=400, **options):
        """The error, which must have OpenAI's shape."""
        response = self.request(path, body, **options)
        assert response.status == status, response.content
        error = strict_json(response.content)["error"]
        assert list(error) == ["message", "type", "param", "code"]
        return error

    def metric(self, name):
        lines = self.request("/metrics").content.decode().splitlines()
        values = dict(line.rsplit(" ", 1) for line in lines if not line.startswith("#"))
        return float(values.get(f"loquo_{name}", 0))

    def status_field(self, name):
        """A number from /proc, summed over the threads unless it is the process's."""
        tasks = list(Path(f"/proc/{self.process.pid}/task").iterdir())
        lines = [
            line
            for task in (tasks[:1] if name.startswith("Vm") else tasks)
            for line in (task / "status").read_text().splitlines()
        ]
        return sum(int(line.split()[1]) for line in lines if line.startswith(f"{name}:"))
