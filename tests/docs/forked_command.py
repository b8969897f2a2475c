"""Runs the `waypost` command in a fork of a process that has done its imports, which are most of its time.

The fork gets the caller's arguments, variables, folder and streams, so a shell cannot tell the difference.
"""

import json
import os
import socket
import sys


def call(path, arguments):
    with socket.socket(socket.AF_UNIX) as server:
        server.connect(path)
        socket.send_fds(server, [b"."], [0, 1, 2])
        server.sendall(json.dumps([arguments, dict(os.environ), os.getcwd()]).encode() + b"\n")  # noqa: PTH109
        return ord(server.recv(1) or b"\xff")


def serve(path):
    import gc
    import socketserver
    import traceback
    from importlib import import_module

    from waypost_broker.cli import main

    class Server(socketserver.ForkingMixIn, socketserver.UnixStreamServer):
        pass

    class Command(socketserver.StreamRequestHandler):
        def handle(self):
            for number, stream in enumerate(socket.recv_fds(self.request, 1, 3)[1]):
                os.dup2(stream, number)
            arguments, variables, folder = json.loads(self.rfile.readline())
            sys.argv = ["waypost", *arguments]
            os.environ.clear()
            os.environ.update(variables)
            os.chdir(folder)
            status = 0
            try:
                main()
            except SystemExit as ending:
                status = ending.code or 0
            except Exception:
                traceback.print_exc()
                status = 255
            sys.stdout.flush()
            self.wfile.write(bytes([status]))

    for name in ("cli.groups", "settings"):
        import_module(f"waypost_broker.{name}")
    gc.freeze()
    with Server(path, Command) as server:
        print("ready", flush=True)
        server.serve_forever()


if __name__ == "__main__":
    role, path, *arguments = sys.argv[1:]
    sys.exit(serve(path) if role == "serve" else call(path, arguments))
