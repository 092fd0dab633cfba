"""The command line of `launch`. Each flag may also come from its `PADDLE_` variable."""

from __future__ import annotations

import argparse
import os
from collections.abc import Callable, Sequence
from typing import Final

from yuloh.distributed._launch.hosts import is_local

_MOST_RANKS: Final = 1000  # on one host


class Options(argparse.Namespace):
    """What the user has asked for."""

    master: tuple[str, int] | None
    rank: int
    nnodes: int
    nproc_per_node: int | None
    devices: list[str]
    ips: list[str]
    host: str | None
    sort_ip: bool
    start_port: int
    job_id: str
    log_dir: str
    log_level: str
    log_overwrite: bool
    max_restart: int
    elastic_level: int
    elastic_timeout: float
    module: bool
    training_script: str
    training_script_args: list[str]


def _between(low: int, high: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not text.removeprefix("-").isdecimal() or not low <= int(text) <= high:
            raise argparse.ArgumentTypeError(f"{text!r} is no whole number from {low} to {high}")
        return int(text)

    return parse


def _hosts(text: str) -> int:
    fewest, _, most = text.partition(":")
    if most and most != fewest:
        raise argparse.ArgumentTypeError(f"a job has a fixed number of hosts, not {text}")
    return _between(1, 1 << 16)(fewest)


def _endpoint(text: str) -> tuple[str, int]:
    host, _, port = text.removeprefix("http://").rpartition(":")
    if not host or "/" in host:
        raise argparse.ArgumentTypeError(f"{text!r} is not HOST:PORT")
    return host, _between(1, 65535)(port)


def _truth(text: str) -> bool:
    if text.lower() not in ("true", "1", "yes", "false", "0", "no"):
        raise argparse.ArgumentTypeError(f"{text!r} is neither true nor false")
    return text.lower() in ("true", "1", "yes")


def _items(text: str) -> list[str]:
    return [item.strip() for item in text.split(",") if item.strip()]


def device_numbers(text: str) -> list[str]:
    """Return the GPUs in a list such as "2,3" as a rank will count them, among the visible ones."""
    chosen, visible = _items(text), _items(os.environ.get("CUDA_VISIBLE_DEVICES", ""))
    if not all(item.isdecimal() and (item in visible or not visible) for item in chosen):
        among = f" among CUDA_VISIBLE_DEVICES={','.join(visible)}" if visible else ""
        raise ValueError(f"{text!r} is not a list of device numbers{among}")
    return [str(visible.index(item)) for item in chosen] if visible else chosen


def _devices(text: str) -> list[str]:
    try:
        return device_numbers(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "python -m yuloh.distributed.launch",
        description="Run a script as the ranks of one job. With several hosts, run this on each.",
    )

    def flag(
        name: str, parse: Callable[[str], object], default: str | None, help: str, *others: str,
        choices: Sequence[object] | None = None,
    ) -> None:  # fmt: skip
        value = os.environ.get(f"PADDLE_{name.upper()}") or default
        shown = f"{help} (default: {default})" if default else help
        names = dict.fromkeys([f"--{name}", f"--{name.replace('_', '-')}", *others])
        parser.add_argument(*names, type=parse, default=value, help=shown, choices=choices)

    flag("nproc_per_node", _between(1, _MOST_RANKS), None, "ranks here; one a device, or else 1")
    flag("devices", _devices, "", "the GPUs of this host's ranks, as 0,1", "--gpus")
    flag("nnodes", _hosts, "1", "the number of hosts")
    flag("master", _endpoint, None, "HOST:PORT of the first host")
    flag("rank", _between(-1, 1 << 16), "-1", "this host's number; -1 takes a free one")
    flag("sort_ip", _truth, "false", "give out free numbers by address, not by arrival")
    flag("ips", _items, "", "all hosts in their order, in place of --nnodes, --master and --rank")
    flag("host", str, None, "which of --ips this host is, if it has several of them")
    flag("start_port", _between(1, 65535), "6070", "the first host's port under --ips")
    flag("job_id", str, "default", "a name that all hosts of the job must give")
    flag("elastic_timeout", _between(1, 1 << 30), "600", "seconds to wait for the other hosts")
    flag("max_restart", _between(0, 1 << 30), "0", "how often to start a failed job again")
    flag("elastic_level", int, "1", "-1 or 0 turns restarts off", choices=(-1, 0, 1))
    flag("log_dir", str, "log", "the folder of workerlog.RANK")
    flag("log_overwrite", _truth, "false", "empty the logs first")
    levels = ("DEBUG", "INFO", "WARNING", "ERROR", "CRITICAL")
    flag("log_level", str.upper, "INFO", "of the launcher's own messages", choices=levels)
    flag("run_mode", str, "collective", "there are no parameter servers", choices=["collective"])
    parser.add_argument("-m", "--module", action="store_true", help="the script is a module's name")
    parser.add_argument("training_script", help="a Python file, or any other program")
    parser.add_argument("training_script_args", nargs=argparse.REMAINDER)
    return parser


def parse(arguments: Sequence[str] | None) -> Options:
    """Return the options, or exit with a message."""
    parser = _parser()
    options = parser.parse_args(arguments, Options())
    if len(options.ips) > 1:
        own = [ip for ip in options.ips if (ip == options.host if options.host else is_local(ip))]
        if not own:
            parser.error(f"this host is none of --ips {','.join(options.ips)}")
        options.nnodes, options.master = len(options.ips), (options.ips[0], options.start_port)
        options.rank = options.ips.index(own[0]) if options.rank < 0 else options.rank
    if options.nnodes > 1 and options.master is None:
        parser.error("several hosts need --master HOST:PORT, or --ips")
    if options.rank >= options.nnodes:
        parser.error(f"--rank {options.rank} is not below --nnodes {options.nnodes}")
    script = options.training_script
    if script.endswith(".py") and not options.module and not os.path.isfile(script):
        parser.error(f"there is no file {script}")
    return options
