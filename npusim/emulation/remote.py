"""gdb's remote protocol, which npusim speaks to QEMU and a user's gdb speaks to npusim."""

import re
import select
import socket

INTERRUPT = b"\x03"
_PACKET = re.compile(rb"\x03|\$([^#]*)#..", re.DOTALL)


class Remote:
    def __init__(self, connection: socket.socket, *, acknowledges: bool) -> None:
        """QEMU takes the next packet as the acknowledgement, which saves a write. gdb does not."""
        self.connection, self._acknowledges, self._buffer = connection, acknowledges, b""

    def fileno(self) -> int:
        return self.connection.fileno()

    def send(self, packet: bytes) -> None:
        self.connection.sendall(b"$%s#%02x" % (packet, sum(packet) & 0xFF))

    def fill(self) -> None:
        """Wait for more bytes. Raises ConnectionError once the other end has gone."""
        if not (data := self.connection.recv(1 << 16)):
            raise ConnectionError
        self._buffer += data

    def take(self) -> bytes | None:
        """Return the next packet or INTERRUPT, or None until all of it has come."""
        if not (found := _PACKET.search(self._buffer)):
            return None
        if found[0] == INTERRUPT and b"$" in self._buffer[: found.start()]:
            return None  # it is a byte of a packet that has not all come
        self._buffer = self._buffer[found.end() :]
        if self._acknowledges and found[0] != INTERRUPT:
            self.connection.sendall(b"+")
        return found[0] if found[1] is None else found[1]

    def has_interrupted(self) -> bool:
        """Return at once whether the other end has asked for a stop, or has gone."""
        try:
            if select.select([self], [], [], 0)[0]:
                self.fill()
            return self.take() is not None
        except ConnectionError:
            return True

    def receive(self) -> bytes:
        while (packet := self.take()) is None:
            self.fill()
        return packet

    def ask(self, packet: bytes) -> bytes:
        self.send(packet)
        return self.receive()
