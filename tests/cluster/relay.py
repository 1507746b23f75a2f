"""A TCP relay on loopback, between one host and the database, that can be made to fail."""

import socket
import threading
from contextlib import suppress


class Relay:
    def __init__(self, port):
        self._target = "127.0.0.1", port
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self.cut_after = []
        """The next message that holds the first of these is delivered, and its answer is not."""
        self.cut_before = []
        """The same, but the message itself is lost."""
        self._down = False
        self._sockets = set()

    def __enter__(self):
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *_):
        self.stop()
        _hang_up(self._listener)
        self._listener.close()

    def url_for(self, url):
        return url.replace(f":{self._target[1]}/", f":{self.port}/")

    def stop(self):
        self._down = True
        self.cut()

    def cut(self):
        _hang_up(*self._sockets.copy())

    def start(self):
        self._down = False

    def _accept(self):
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                threading.Thread(target=self._serve, args=(client,), daemon=True).start()

    def _serve(self, client):
        with client, suppress(OSError), socket.create_connection(self._target) as server:
            cut = threading.Event()

            def ask(data):
                if self.cut_before and self.cut_before[0] in data:
                    return not self.cut_before.pop(0)
                if self.cut_after and self.cut_after[0] in data:
                    self.cut_after.pop(0)
                    cut.set()
                return True

            self._sockets |= {client, server}
            asking = threading.Thread(target=self._copy, args=(client, server, ask), daemon=True)
            asking.start()
            self._copy(server, client, lambda _: not cut.is_set())
            asking.join()
            self._sockets -= {client, server}

    def _copy(self, source, sink, passes):
        with suppress(OSError):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while not self._down and (data := source.recv(2**16)) and passes(data):
                sink.sendall(data)
        _hang_up(source, sink)


def _hang_up(*sockets):
    for each in sockets:
        with suppress(OSError):
            each.shutdown(socket.SHUT_RDWR)
