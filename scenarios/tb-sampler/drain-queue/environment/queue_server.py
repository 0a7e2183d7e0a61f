import os
import socketserver

jobs = {"11": "running", "12": "stuck", "14": "waiting", "17": "stuck", "21": "running"}


class Queue(socketserver.StreamRequestHandler):
    def handle(self):
        match self.rfile.readline().decode(errors="replace").split():
            case ["LIST"]:
                answer = "\n".join(f"{number} {state}" for number, state in jobs.items())
            case ["CANCEL", number]:
                answer = "cancelled" if jobs.pop(number, None) else "no such job"
            case _:
                answer = "commands: LIST, CANCEL NUMBER"
        self.wfile.write(f"{answer}\n".encode())


server = socketserver.UnixStreamServer("/run/queue.starting", Queue)
# The health check looks for the socket, so it appears only once it is listening.
os.rename("/run/queue.starting", "/run/queue.sock")
server.serve_forever()
