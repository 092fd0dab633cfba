"""Readers that work ahead in threads or processes. An error there reaches whoever reads."""

from __future__ import annotations

import collections
import itertools
import multiprocessing
import multiprocessing.connection
import pickle
import queue
import threading
import traceback
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from typing import TypeVar, cast

from yuloh.reader._plain import Made, Reader, positive

T = TypeVar("T")
U = TypeVar("U")


def buffered(reader: Reader[T], size: int) -> Made[T]:
    """Return a reader for which a thread keeps up to `size` samples ready."""
    size = positive(size, "size")

    def read() -> Iterator[T]:
        ready: queue.Queue[tuple[T] | BaseException | None] = queue.Queue(size)
        abandoned = threading.Event()

        def fill() -> None:
            try:
                for sample in reader():
                    ready.put((sample,))
                    if abandoned.is_set():
                        return
                ready.put(None)
            except BaseException as error:
                ready.put(error)

        threading.Thread(target=fill, daemon=True).start()
        try:
            while (item := ready.get()) is not None:
                if isinstance(item, BaseException):
                    raise item
                yield item[0]
        finally:
            abandoned.set()
            while not ready.empty():  # room for the one item that the thread may yet put
                ready.get()

    return read


def xmap_readers(
    mapper: Callable[[T], U],
    reader: Reader[T],
    process_num: int,
    buffer_size: int,
    order: bool = False,
) -> Made[U]:
    """Return a reader of `mapper(sample)`, which `process_num` threads compute.

    Up to `buffer_size` results wait to be read. They keep the samples' order only with `order`.
    """
    threads = positive(process_num, "process_num")
    ahead = threads + positive(buffer_size, "buffer_size")

    def read() -> Iterator[U]:
        samples, pool = iter(reader()), ThreadPoolExecutor(threads)
        pending: collections.deque[Future[U]] = collections.deque()
        try:
            while True:
                more = itertools.islice(samples, ahead - len(pending))
                pending.extend(pool.submit(mapper, sample) for sample in more)
                if not pending:
                    return
                first = pending[0]
                if not (order or first.done()):
                    first = wait(pending, return_when=FIRST_COMPLETED).done.pop()
                pending.remove(first)
                yield first.result()
        finally:
            pool.shutdown(cancel_futures=True)

    return read


def _serve(reader: Reader[object], ahead: int, pipe: Connection) -> None:
    try:
        for packed in buffered(lambda: (pickle.dumps((x,)) for x in reader()), ahead)():
            pipe.send_bytes(packed)
        pipe.send(None)
    except Exception:
        pipe.send(traceback.format_exc())


def multiprocess_reader(
    readers: Sequence[Reader[T]], use_pipe: bool = True, queue_size: int = 1000
) -> Made[T]:
    """Return a reader of the samples of `readers`, which each run in a forked process.

    About `queue_size` samples wait to be read. `use_pipe` is a hint that changes no result.
    """
    del use_pipe  # samples always travel pickled, through pipes
    if not readers:
        raise ValueError("multiprocess_reader: readers is empty")
    ahead = max(1, positive(queue_size, "queue_size") // len(readers))

    def read() -> Iterator[T]:
        context = multiprocessing.get_context("fork")
        workers: dict[Connection, BaseProcess] = {}
        try:
            for reader in readers:
                ours, theirs = context.Pipe(duplex=False)
                worker = context.Process(target=_serve, args=(reader, ahead, theirs), daemon=True)
                worker.start()
                workers[ours] = worker
                theirs.close()
            live = list(workers)
            while live:
                for pipe in cast("list[Connection]", multiprocessing.connection.wait(live)):
                    try:
                        message = pipe.recv()
                    except EOFError:
                        workers[pipe].join()
                        message = f"its process ended with status {workers[pipe].exitcode}"
                    if message is None:
                        live.remove(pipe)
                    elif isinstance(message, str):
                        index = list(workers).index(pipe)
                        raise ValueError(f"multiprocess_reader: reader {index} failed: {message}")
                    else:
                        yield message[0]
        finally:
            for pipe, process in workers.items():
                process.kill()
                process.join()
                pipe.close()

    return read
