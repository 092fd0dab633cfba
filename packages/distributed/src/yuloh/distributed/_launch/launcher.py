"""`launch`: start this host's ranks, show the first one's output, and end all when one fails."""

from __future__ import annotations

import contextlib
import logging
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Final, NoReturn

import yuloh
from yuloh.distributed._launch import hosts, processes
from yuloh.distributed._launch.hosts import LaunchError, Line, Node
from yuloh.distributed._launch.options import Options, parse
from yuloh.distributed._launch.seats import Seats

_log: Final = logging.getLogger("yuloh.distributed.launch")
_TAIL: Final = 8000  # bytes of a failed rank's log


def _command(options: Options) -> list[str]:
    script, rest = options.training_script, options.training_script_args
    python = [sys.executable, "-u", "-P", str(Path(__file__).with_name("rank.py"))]
    if options.module:
        return [*python, "-m", script, *rest]
    if script.endswith((".py", ".pyc", ".pyz")):
        return [*python, script, *rest]
    program = shutil.which(script) or shutil.which(os.path.abspath(script))
    if program is None:
        raise LaunchError(f"{script} is neither a Python file nor a program", 2)
    return [program, *rest]


def _listen(options: Options, master: tuple[str, int]) -> socket.socket | None:
    """Return the socket at which the other hosts call, if this is the first."""
    if options.rank > 0:
        return None
    try:
        return socket.create_server(master)
    except OSError as error:
        if options.rank == 0:
            raise LaunchError(f"cannot listen at {master[0]}:{master[1]}: {error}", 2) from None
        return None


def _take_seats(
    options: Options, seats: Seats, lines: list[Line], stack: contextlib.ExitStack
) -> list[Node]:
    """Return all hosts of the job, and fill `lines` with the connections to them."""
    count = options.nproc_per_node or len(options.devices) or yuloh.device.cuda.device_count() or 1
    me = Node(options.rank, count, "127.0.0.1", f"job {options.job_id} of {options.nnodes} hosts")
    if options.nnodes == 1 or options.master is None:
        seats.take_all(count)
        return [me._replace(rank=0)]
    patience = options.elastic_timeout
    if (server := _listen(options, options.master)) is None:
        _log.info("joining %s:%d", *options.master)
        lines.append(hosts.call_first(options.master, me, patience))
        stack.callback(lines[0].close)
        reply = lines[0].hear(patience)
        nodes, arguments = [Node(*node) for node in reply["nodes"]], reply["arguments"]
    else:
        with server:
            _log.info("waiting for %d hosts at %s:%d", options.nnodes, *options.master)
            me = me._replace(rank=0)
            others = hosts.receive_others(
                server, me, options.nnodes, options.sort_ip, patience, stack
            )
        lines += [line for _, line in others]
        nodes = [me._replace(address=lines[0].own), *(node for node, _ in others)]
        arguments, *theirs = seats.invite(nodes)
        for line, given in zip(lines, theirs, strict=True):
            line.say(nodes=nodes, arguments=given)
    seats.take_some(count, arguments)
    return nodes


class _Rank:
    """A rank's process and its log."""

    def __init__(
        self, command: Sequence[str], variables: dict[str, str], log: Path, empties: bool
    ) -> None:
        self.log: Final = log
        self._mid_line = False
        with log.open("wb" if empties else "ab") as file:
            self._start = self._shown = file.tell()
            self.process: Final = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=file, stderr=file, env=variables,
                pass_fds=[int(variables["PMI_FD"])], process_group=0,
                preexec_fn=processes.die_with_parent,
            )  # fmt: skip

    def _read(self, start: int) -> bytes:
        with contextlib.suppress(OSError), self.log.open("rb") as file:
            file.seek(start if start >= 0 else max(file.seek(0, os.SEEK_END) + start, self._start))
            return file.read()
        return b""

    def echo(self) -> None:
        """Show what the rank has written since the last call."""
        if news := self._read(self._shown):
            self._shown += len(news)
            self._show(news)

    def end_line(self) -> None:
        """Close a line that is open, such as a progress bar's, before the launcher speaks."""
        if self._mid_line:
            self._show(b"\n")

    def _show(self, text: bytes) -> None:
        self._mid_line = not text.endswith(b"\n")
        with contextlib.suppress(BrokenPipeError):  # the job matters more than its reader
            sys.stdout.buffer.write(text)
            sys.stdout.buffer.flush()

    def tail(self) -> str:
        """Return the end of what it has written."""
        return self._read(-_TAIL).decode(errors="replace").rstrip()


def _watch(ranks: dict[int, _Rank], seats: Seats, lines: Sequence[Line]) -> None:
    """Return when the ranks of all hosts have ended well, and raise when one has not."""
    unfinished, told, first = list(lines), False, 0 in ranks
    while True:
        statuses = {number: rank.process.poll() for number, rank in ranks.items()}
        ranks[min(ranks)].echo()
        if failed := [(number, status) for number, status in statuses.items() if status]:
            # A rank that was killed can make others raise, but hardly the other way round.
            number, status = min(failed, key=lambda pair: pair[1] > 0)
            rank = ranks[number]
            message = f"rank {number} {processes.ending(status)}. The end of {rank.log}:\n"
            raise LaunchError(message + rank.tail(), status if status > 0 else 128 - status)
        for line in [line for line in unfinished if line.has_news()]:
            line.hear()
            unfinished.remove(line)
        if reason := seats.trouble(statuses):
            raise LaunchError(reason)
        # The others tell the first host that they are done, and it tells them that all are.
        if None not in statuses.values() and not (first and unfinished):
            for line in () if told else lines:
                line.say(done=True)
            told = True
            if not unfinished:
                return
        time.sleep(0.05)


def _run(options: Options, attempt: int) -> None:
    command, folder = _command(options), Path(options.log_dir)
    ranks: dict[int, _Rank] = {}
    lines: list[Line] = []

    def stop() -> None:
        started = [rank.process for rank in ranks.values()]
        processes.end([p.pid for p in started], lambda: None in [p.poll() for p in started])
        for process in started:
            process.wait()

    with contextlib.ExitStack() as stack:
        seats = Seats(stack)
        try:
            nodes = _take_seats(options, seats, lines, stack)
            stack.callback(stop)
            folder.mkdir(parents=True, exist_ok=True)
            shared = {
                "PADDLE_JOB_ID": options.job_id,
                "PADDLE_LOG_DIR": str(folder.absolute()),
                "PADDLE_MASTER": "{}:{}".format(
                    *options.master or ("127.0.0.1", options.start_port)
                ),
                "YULOH_RESTART_COUNT": str(attempt),
            }
            environments = seats.environments(nodes, options.devices, options.start_port)
            for seat, variables in zip(seats.taken, environments, strict=True):
                log, empties = folder / f"workerlog.{seat.rank}", options.log_overwrite
                ranks[seat.rank] = _Rank(command, variables | shared, log, empties and not attempt)
            _log.info("started ranks %d to %d, with logs in %s", min(ranks), max(ranks), folder)
            _watch(ranks, seats, lines)
        except (LaunchError, OSError) as error:
            for rank in ranks.values():
                rank.end_line()
            for line in lines:
                line.say(failure=str(error))
            raise


def _interrupted(number: int, _frame: object) -> NoReturn:
    for each in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(each, signal.SIG_IGN)  # the cleaning up is short, and must be whole
    sys.exit(128 + number)


def launch() -> None:
    """Run the script on the command line as the ranks of a job, and exit if that fails.

    This is `python -m yuloh.distributed.launch`, whose `--help` lists the flags.
    """
    options = parse(None)
    logging.basicConfig(format="LAUNCH %(levelname)s %(message)s", level=options.log_level)
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) is not signal.SIG_IGN:  # as under nohup
            signal.signal(number, _interrupted)
    restarts = options.max_restart if options.elastic_level > 0 else 0
    for attempt in range(restarts + 1):
        try:
            return _run(options, attempt)
        except (LaunchError, OSError) as error:
            _log.error("%s", error)
            if attempt == restarts or not isinstance(error, LaunchError):
                sys.exit(error.status if isinstance(error, LaunchError) else 2)
            _log.warning("restart %d of %d", attempt + 1, restarts)
