"""The functions of CUDA's driver that yuloh calls. `calls` counts them, and `refused` ones fail."""

import collections
import ctypes
import functools

import numpy as np

from gpu.simulator import kernels

INVALID, NOT_READY = 1, 600


def plain(arg):
    """Return a number for a number of ctypes, and the object itself for a reference to one."""
    if hasattr(arg, "_obj"):
        return arg._obj
    arg = getattr(arg, "_as_parameter_", arg)
    simple = isinstance(arg, ctypes._SimpleCData)
    return (arg.value or 0) if simple else 0 if arg is None else arg


class Library:
    """Offers `do_name` as the C function `name`. Other functions do nothing."""

    def __init__(self, prefix):
        self.prefix, self.calls, self.refused = prefix, collections.Counter(), set()
        self.objects, self.last = {}, 1 << 40  # too large for a C int

    def give(self, out, thing):
        out.value = self.last = self.last + 1
        self.objects[out.value] = thing

    def other(self, name, *args):
        pass

    def __getattr__(self, name):
        if not name.startswith(self.prefix):
            raise AttributeError(name)
        short = name.removeprefix(self.prefix).removesuffix("_v2")
        function = getattr(self, f"do_{short}", functools.partial(self.other, short))

        def call(*args):
            assert all(abs(arg) < 2**31 for arg in args if type(arg) is int), "ctypes would cut it"
            self.calls[short] += 1
            return INVALID if short in self.refused else function(*map(plain, args)) or 0

        return call


class Stream:
    def __init__(self):
        self.work, self.done, self.captured = collections.deque(), 0, None

    def add(self, job):
        (self.work if self.captured is None else self.captured).append(job)

    def position(self):
        assert self.captured is None, "a capture cannot be waited for"
        return self.done + len(self.work)

    def run(self, until=None):
        while self.done < (self.position() if until is None else until):
            self.work.popleft()()
            self.done += 1


class Driver(Library):
    def __init__(self):
        super().__init__("cu")
        self.objects[0] = Stream()
        self.memory = []  # with the range of each block that the driver knows

    def allocate(self, size):
        array = np.full(size + 512, 255, np.uint8)
        start = -array.ctypes.data % 256
        self.memory.append((range(array.ctypes.data, array.ctypes.data + array.size), array))
        return array[start : start + size]

    def add(self, stream, job):
        streams = [each for each in self.objects.values() if isinstance(each, Stream)]
        recording = [each for each in streams if each.captured is not None]
        assert recording in ([], [self.objects[stream]]), "work has escaped from a capture"
        self.objects[stream].add(job)

    def do_DriverGetVersion(self, out):
        out.value = 13000

    def do_DeviceGetCount(self, out):
        out.value = 1

    def do_MemHostAlloc(self, out, size, flags):
        out.value = self.allocate(size).ctypes.data

    def do_PointerGetAttribute(self, out, attribute, address):
        return 0 if any(address in known for known, _ in self.memory) else INVALID

    def do_ModuleLoadData(self, out, source):
        self.give(out, source)

    def do_ModuleGetFunction(self, out, module, name):
        kernels.waiting[name.decode()] = self.objects[module]
        self.give(out, name.decode())

    def do_LaunchKernelEx(self, config, kernel, _, extra):
        words = ctypes.string_at(extra[1], ctypes.c_size_t.from_address(extra[3]).value)
        args = self.objects[kernel], words, config.grid[:], config.block[:]
        self.add(config.stream or 0, lambda: kernels.run(*args))

    def do_MemcpyDtoDAsync(self, target, source, size, stream):
        self.add(stream, lambda: ctypes.memmove(target, source, size))

    do_MemcpyDtoHAsync = do_MemcpyDtoDAsync

    def do_MemcpyHtoDAsync(self, target, source, size, stream):
        if self.do_PointerGetAttribute(None, None, source):  # ordinary memory is read at once
            source = ctypes.string_at(source, size)
        self.do_MemcpyDtoDAsync(target, source, size, stream)

    def do_MemcpyDtoH(self, target, source, size):
        self.objects[0].run()
        ctypes.memmove(target, source, size)

    def do_StreamCreateWithPriority(self, out, flags, priority):
        self.give(out, Stream())

    def do_StreamSynchronize(self, stream):
        self.objects[stream].run()

    def do_CtxSynchronize(self):
        for stream in [each for each in self.objects.values() if isinstance(each, Stream)]:
            stream.run()

    def do_EventCreate(self, out, flags):
        self.give(out, None)

    def do_EventRecord(self, event, stream):
        self.objects[event] = self.objects[stream], self.objects[stream].position()

    def do_EventQuery(self, event):
        stream, position = self.objects[event]
        return NOT_READY * (stream.done < position)

    def do_EventSynchronize(self, event):
        Stream.run(*self.objects[event])

    def do_StreamWaitEvent(self, stream, event, flags):
        self.add(stream, functools.partial(Stream.run, *self.objects[event]))

    def do_StreamBeginCapture(self, stream, mode):
        assert stream, "the default stream cannot be captured"
        self.objects[stream].captured = []

    def do_StreamEndCapture(self, stream, out):
        self.give(out, self.objects[stream].captured)
        self.objects[stream].captured = None

    def do_GraphInstantiateWithFlags(self, out, graph, flags):
        self.give(out, self.objects[graph])

    def do_GraphLaunch(self, graph, stream):
        jobs = self.objects[graph]
        self.add(stream, lambda: [job() for job in jobs])

    def do_GraphDestroy(self, graph):
        del self.objects[graph]

    do_GraphExecDestroy = do_GraphDestroy


DRIVER = Driver()
