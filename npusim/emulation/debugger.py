"""Let a user's gdb control the firmware, while npusim goes on serving the NPU.

QEMU takes one debugger, and that is npusim. So npusim stands between the two: it keeps its own
stops to itself, and passes the rest on.
"""

import re
import socket
from collections.abc import Callable
from contextlib import suppress

from npusim.emulation.machine import Cause, Ended, Ending, Machine
from npusim.emulation.remote import INTERRUPT, Remote
from npusim.errors import BadInput

LOOPBACK = "127.0.0.1"
# These would change how packets or resumes work, or reach QEMU's monitor and the host's files.
_NOT_OFFERED = (b"vCont", b"QStartNoAckMode", b"qRcmd", b"vFile", b"vAttach", b"!", b"b")
# gdb is shown these endings as SIGSEGV, SIGABRT or SIGALRM first, so that its user can look around.
_SIGNALS = {Cause.CPU_FAULT: 11, Cause.HANG: 6, Cause.RESET: 6, Cause.TIMEOUT: 14}


def listening(port: int) -> socket.socket:
    try:
        return socket.create_server((LOOPBACK, port))
    except OSError as error:
        raise BadInput(f"--gdb {port}: {error.strerror}; choose another port") from None


def serve(server: socket.socket, machine: Machine, on_attach: Callable[[], None]) -> Ending | None:
    """Wait for gdb and obey it. Returns None if it has left the firmware to go on."""
    connection, _ = server.accept()
    server.close()
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    on_attach()
    with connection:
        gdb, points, ending = Remote(connection, acknowledges=True), list[bytes](), None
        while (packet := _next(gdb)) and not packet.startswith((b"D", b"k", b"vKill")):
            try:
                if ending and packet[:1] in b"cCsS":
                    raise Ended(ending)
                _reply(gdb, _answer(packet, gdb, machine, points))
            except Ended as ended:
                if ending or ended.ending.cause not in _SIGNALS:
                    status = ended.ending.status or 0
                    _reply(gdb, b"W%02x" % (1 if ending else status & 0xFF))
                    return ended.ending
                ending = ended.ending
                _reply(gdb, b"O" + f"npusim: {ending.detail}\n".encode().hex().encode())
                _reply(gdb, b"T%02x" % _SIGNALS[ending.cause])
        for point in points:
            machine.qemu.stub.ask(b"z" + point)
        _reply(gdb, b"OK")
    is_killed = packet is not None and not packet.startswith(b"D")
    return ending or (machine.ended_by_user() if is_killed else None)


def _next(gdb: Remote) -> bytes | None:
    with suppress(ConnectionError):
        while (packet := gdb.receive()) in (INTERRUPT, b""):
            pass
        return packet
    return None


def _reply(gdb: Remote, packet: bytes) -> None:
    with suppress(ConnectionError):
        gdb.send(packet)


def _answer(packet: bytes, gdb: Remote, machine: Machine, points: list[bytes]) -> bytes:
    """`points` are gdb's breakpoints and watchpoints, as it wrote them."""
    letter, rest = packet[:1], packet[1:]
    if packet.startswith(_NOT_OFFERED):
        return b""
    if letter == b"?":  # QEMU would answer it by removing every breakpoint
        return b"T05"
    if letter in b"cCsS":
        breaks = {int(each.split(b",")[1], 16) for each in points if each[:1] in b"01"}
        return machine.resume(step=letter in b"sS", debugger=gdb, its=breaks)
    read = re.fullmatch(rb"m([0-9a-f]+),([0-9a-f]{1,3})", packet)
    if read and machine.devices.owns(start := int(read[1], 16)):
        places = range(start, start + int(read[2], 16))
        return bytes(map(machine.devices.peek, places)).hex().encode()
    reply = machine.qemu.stub.ask(packet)
    if reply == b"OK" and letter == b"Z":
        points.append(rest)
    elif letter == b"z" and rest in points:
        points.remove(rest)
    return reply.replace(b";vContSupported+", b"")
