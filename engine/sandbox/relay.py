"""Runs inside a room that has no network, with only the standard library. Nothing imports it.

It listens on the room's own loopback, starts a program, and passes each connection out through standard input and
output, in frames of a connection's number, a length and the bytes. An empty frame closes the connection.
"""

import contextlib
import itertools
import os
import socket
import struct
import subprocess
import sys
import threading


def main() -> None:
    listener, writing = socket.create_server(("127.0.0.1", int(sys.argv[1]))), threading.Lock()
    program = subprocess.Popen(sys.argv[2:], stdin=subprocess.DEVNULL, stdout=2)
    connections: dict = {}

    def send(number: int, data: bytes) -> None:
        with writing:
            sys.stdout.buffer.write(struct.pack("!II", number, len(data)) + data)
            sys.stdout.buffer.flush()

    def outward(number: int) -> None:
        with contextlib.suppress(OSError):
            while data := connections[number].recv(2**16):
                send(number, data)
        send(number, b"")
        connections.pop(number).close()

    def accept() -> None:
        for number in itertools.count():
            connections[number] = listener.accept()[0]
            threading.Thread(target=outward, args=(number,)).start()

    def inward() -> None:
        while head := sys.stdin.buffer.read(8):
            number, size = struct.unpack("!II", head)
            data = sys.stdin.buffer.read(size)
            with contextlib.suppress(OSError, KeyError):
                connections[number].sendall(data) if data else connections[number].shutdown(socket.SHUT_RDWR)
        program.kill()

    for work in (accept, inward):
        threading.Thread(target=work).start()
    os._exit(program.wait() % 256)


if __name__ == "__main__":
    main()
