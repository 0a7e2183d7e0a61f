import itertools
import json
from http.server import BaseHTTPRequestHandler, HTTPServer

counter = itertools.count(1)


class Status(BaseHTTPRequestHandler):
    def do_GET(self):
        if self.path != "/status":
            self.send_error(404)
            return
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps({"requests": next(counter)}).encode())


HTTPServer(("127.0.0.1", 8471), Status).serve_forever()
