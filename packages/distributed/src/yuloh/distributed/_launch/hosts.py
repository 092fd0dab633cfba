"""How the launchers of several hosts find each other, and learn that one has failed.

The others connect to the first. Each message is a line of JSON, and a closed line means failure.
"""

from __future__ import annotations

import contextlib
import json
import select
import socket
import time
from collections.abc import Sequence
from typing import Any, Final, NamedTuple

_LONGEST_LINE: Final = 1 << 20
_TO_SPEAK: Final = 5.0  # seconds for a message that is due at once


class LaunchError(RuntimeError):
    """The job cannot start or go on. `status` is what the launcher exits with."""

    def __init__(self, message: str, status: int = 1) -> None:
        super().__init__(message)
        self.status: Final = status


class Node(NamedTuple):
    """One host's part in a job. Its `rank` is -1 until it has been given one."""

    rank: int
    ranks: int
    address: str
    job: str  # its name and its number of hosts, which all must agree on


class Line:
    """The connection to another host's launcher."""

    def __init__(self, connection: socket.socket) -> None:
        self._socket = connection
        self.peer: Final[str] = connection.getpeername()[0]
        self.own: Final[str] = connection.getsockname()[0]
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        # A host that loses power says nothing. These notice that within ten seconds.
        for name, value in (("TCP_KEEPIDLE", 2), ("TCP_KEEPINTVL", 2), ("TCP_KEEPCNT", 3)):
            if hasattr(socket, name):
                connection.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)
        self._reader = connection.makefile("rb", buffering=0)

    def say(self, **message: object) -> None:
        """Send a message. A launcher that is gone shows when its line is next read."""
        with contextlib.suppress(OSError):
            self._socket.sendall(json.dumps(message).encode() + b"\n")

    def has_news(self) -> bool:
        """Return whether `hear` would return at once."""
        return bool(select.select([self._socket], [], [], 0)[0])

    def hear(self, patience: float = _TO_SPEAK) -> dict[str, Any]:  # JSON
        """Return the next message, or raise if it is a failure or there is none."""
        self._socket.settimeout(patience)
        try:
            message = json.loads(self._reader.readline(_LONGEST_LINE))
        except (OSError, ValueError):
            message = None
        if not isinstance(message, dict):
            raise LaunchError(f"the launcher on {self.peer} is gone")
        if "failure" in message:
            raise LaunchError(f"on {self.peer}: {message['failure']}")
        return message

    def close(self) -> None:
        """Hang up."""
        self._reader.close()
        self._socket.close()


def is_local(address: str) -> bool:
    """Return whether `address` is one of this host's."""
    try:
        with socket.create_server((address, 0)):
            return True
    except OSError:
        return False


def _numbered(nodes: Sequence[Node], by_address: bool) -> list[Node]:
    """Give the free numbers to the nodes that have none. They keep their places in the list."""
    asked = [node.rank for node in nodes if node.rank >= 0]
    if len(set(asked)) < len(asked) or max(asked) >= len(nodes):
        raise LaunchError(f"the hosts need different --rank below {len(nodes)}, not {asked}")
    waiting = [i for i, node in enumerate(nodes) if node.rank < 0]
    if by_address:
        waiting.sort(key=lambda i: socket.inet_aton(nodes[i].address))
    given = dict(zip(waiting, sorted(set(range(len(nodes))) - set(asked)), strict=True))
    return [node._replace(rank=given.get(i, node.rank)) for i, node in enumerate(nodes)]


def receive_others(
    server: socket.socket, me: Node, hosts: int, by_address: bool, patience: float,
    stack: contextlib.ExitStack,
) -> list[tuple[Node, Line]]:  # fmt: skip
    """On the first host: return each of the others, in the order of their ranks."""
    deadline = time.monotonic() + patience
    nodes, lines = [me], []
    while len(nodes) < hosts:
        server.settimeout(max(deadline - time.monotonic(), 1e-3))
        try:
            line = Line(server.accept()[0])
        except TimeoutError:
            raise LaunchError(
                f"only {len(nodes)} of {hosts} hosts came in {patience:g} s"
            ) from None
        stack.callback(line.close)
        try:
            said = line.hear()
            node = Node(int(said["rank"]), int(said["count"]), line.peer, str(said["job"]))
        except (LaunchError, KeyError, TypeError, ValueError):
            continue  # whatever that was, it is no launcher
        if node.job == me.job:
            nodes.append(node)
            lines.append(line)
        else:
            line.say(failure=f"this is {me.job}, not {node.job}")
    return sorted(zip(_numbered(nodes, by_address)[1:], lines, strict=True))


def call_first(master: tuple[str, int], me: Node, patience: float) -> Line:
    """On another host: return the line to the first, trying until that is up."""
    deadline = time.monotonic() + patience
    while True:
        try:
            line = Line(socket.create_connection(master, _TO_SPEAK))
        except OSError as error:
            if time.monotonic() > deadline:
                where = f"{master[0]}:{master[1]}"
                raise LaunchError(f"no launcher at {where} in {patience:g} s: {error}") from None
            time.sleep(0.2)
        else:
            line.say(rank=me.rank, count=me.ranks, job=me.job)
            return line
