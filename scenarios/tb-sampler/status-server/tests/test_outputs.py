import json
from http.client import HTTPConnection


def get(path):
    connection = HTTPConnection("127.0.0.1", 8471, timeout=20)
    connection.request("GET", path)
    response = connection.getresponse()
    return response.status, response.read()


def test_counts_only_its_own_path():
    first = json.loads(get("/status")[1])["requests"]
    assert get("/other")[0] == 404
    status, body = get("/status")
    assert (status, json.loads(body)) == (200, {"requests": first + 1})
