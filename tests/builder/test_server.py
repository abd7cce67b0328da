"""The server answers its own page, and no one else."""

import json
import threading
from http.client import HTTPConnection
from urllib.parse import urlsplit

import pytest

from treesmith import CustomDecisionTreeClassifier
from treesmith.builder.server import Server

GROW = json.dumps({"op": "grow", "node": "1"})


@pytest.fixture
def served(client, loans):
    """A function that makes one request of a running server, and the workbench behind it."""
    bench = client(CustomDecisionTreeClassifier(), *loans[:2]).bench
    server = Server(bench)
    thread = threading.Thread(target=server.run)
    thread.start()
    address = urlsplit(server.address)
    assert address.hostname == "127.0.0.1"

    def request(target, body=None, **headers):
        connection = HTTPConnection(address.netloc)
        headers = {name: value.format(port=address.port) for name, value in headers.items()}
        connection.request("POST" if body else "GET", target.format(token=address.query), body, headers)
        with connection.getresponse() as response:
            return response.status, response.read().decode()

    yield request, bench
    server.stop()
    thread.join()


def test_its_own_page_is_served(served):
    request, _ = served
    assert "Tree builder" in request("/?{token}")[1]
    status, text = request("/api?{token}", GROW, Origin="http://127.0.0.1:{port}")
    assert (status, list(json.loads(text)["state"]["nodes"])) == (200, ["1", "2", "3"])
    assert request("/api?{token}", "{")[0] == 400
    assert request("/pyproject.toml?{token}")[0] == 404


def test_other_requests_are_refused(served):
    request, bench = served
    refused = [
        request("/"),
        request("/api", GROW),
        request("/api?token=%C3%A9", GROW),
        request("/?{token}", Host="example.test:{port}"),
        request("/api?{token}", GROW, Origin="http://example.test"),
        request("/api?{token}", GROW, Origin="null"),
    ]
    assert {status for status, _ in refused} == {403}
    assert bench.revision == 0
