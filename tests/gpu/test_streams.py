"""Streams, events, pinned memory and the loader's copies."""

from types import SimpleNamespace

import numpy as np
import pytest

import yuloh
from yuloh import cuda
from yuloh._backends.cuda import card, pinned
from yuloh._backends.cuda.copies import is_page_locked

pytestmark = pytest.mark.usefixtures("gpu")
ROWS = np.arange(24 * 20_000, dtype="float32").reshape(24, -1)  # each too large for one call


def test_a_stream_waits_for_an_event_or_for_another():
    side, x = cuda.Stream(priority=1), yuloh.ones([8]) * 2
    side.wait_stream(cuda.current_stream())
    with cuda.stream(side):
        y = x * 3
        assert cuda.current_stream() is side
    cuda.current_stream().wait_event(side.record_event())
    assert (y * 5).tolist() == [30] * 8
    side.synchronize()
    assert side.query()


def test_work_goes_to_the_current_stream_alone(fake):
    side, default = cuda.Stream(), cuda.current_stream()
    with cuda.stream(side):
        x = yuloh.ones([8]) * 2
    y = yuloh.ones([8]) * 3
    default.synchronize()
    assert (default.query(), side.query()) == (True, False)
    with cuda.stream(cuda.Stream(stream_base=side)):
        assert (x.tolist(), y.tolist()) == ([2] * 8, [3] * 8)


@pytest.mark.parametrize("held", [0, 1024])
@pytest.mark.parametrize("owner", [0, 1])
def test_memory_is_not_used_again_while_another_stream_reads_it(monkeypatch, held, owner):
    monkeypatch.setattr(card, "_HELD_BLOCKS", held)
    streams = [cuda.current_stream(), cuda.Stream()]
    own, other = streams[owner], streams[1 - owner]
    with cuda.stream(own):
        x = yuloh.full([24], 1.0)
    other.wait_stream(own)
    with cuda.stream(other):
        y = x * 2
    address = x.data_ptr()
    del x
    with cuda.stream(own):
        later = [yuloh.full([24], 7.0) for _ in range(3)]
    own.synchronize()
    other.synchronize()
    assert y.tolist() == [2] * 24
    assert held or address in [z.data_ptr() for z in later]


def test_without_a_new_stream_the_default_one_serves(fake):
    fake.refused.add("StreamCreateWithPriority")
    with pytest.warns(RuntimeWarning, match="no new stream"):
        assert cuda.Stream().__cuda_stream__() == (0, 0)


def test_the_array_interface_keeps_order_both_ways():
    side = cuda.Stream()
    with cuda.stream(side):
        x = (yuloh.ones([8]) * 4).reshape([2, 4])
        foreign = SimpleNamespace(__cuda_array_interface__=x.T.__cuda_array_interface__)
    assert foreign.__cuda_array_interface__["stream"] == side.__cuda_stream__()[1]
    y = yuloh.to_tensor(foreign)
    with cuda.stream(side):
        x.zero_()
    side.synchronize()
    assert y.tolist() == [[4, 4]] * 4


def test_a_producer_is_told_the_current_stream():
    def export(stream, **_):
        raise LookupError(stream)

    producer = SimpleNamespace(__dlpack__=export, __dlpack_device__=lambda: (2, 0))
    side = cuda.Stream()
    for stream, number in (None, 1), (side, side.__cuda_stream__()[1]):
        with cuda.stream(stream), pytest.raises(LookupError, match=f"{number}$"):
            yuloh.from_dlpack(producer)


@pytest.mark.parametrize(
    "make",
    [
        lambda: yuloh.to_tensor([1.0, 1.0]).pin_memory(),
        lambda: yuloh.to_tensor([1.0, 1.0], place=yuloh.CUDAPinnedPlace()),
        lambda: yuloh.ones([2], pin_memory=True),
        lambda: yuloh.as_tensor([1, 1], pin_memory=True),
    ],
)
def test_pinned_tensors(make):
    x = make()
    assert (x.tolist(), x.place, is_page_locked(x._data)) == ([1, 1], yuloh.CPUPlace(), True)


def test_a_blocking_copy_has_read_pinned_memory():
    x = yuloh.ones([2], pin_memory=True)
    y = x.cuda()
    x.zero_()
    assert y.tolist() == [1, 1]


def test_other_copies_do_not_wait_and_keep_their_source_alive(calls):
    found = [yuloh.full([5], n, pin_memory=True).cuda(non_blocking=True) for n in range(4)]
    assert not calls["cuStreamSynchronize"]
    assert [x.tolist() for x in found] == [[n] * 5 for n in range(4)]


def loaded():
    return [batch * 2 for batch in yuloh.io.DataLoader(ROWS, batch_size=1)]


def test_the_loader_uses_a_few_buffers_again_and_again(calls):
    cuda.empty_cache()
    found = loaded()
    assert calls["cuMemcpyDtoDAsync_v2"] == len(ROWS)
    assert 1 <= len(pinned._sender(card.all_cards()[0])._buffers) <= 8
    np.testing.assert_array_equal([x.numpy()[0] for x in found], 2 * ROWS)


def test_the_loader_copies_beside_the_step_before(fake):
    loaded()
    cuda.synchronize()
    yuloh.ones([8]) * 2
    step = cuda.current_stream().record_event()
    next(iter(yuloh.io.DataLoader(ROWS)))
    copier = pinned._sender(card.all_cards()[0])._copier
    assert fake.objects[copier.handle].work
    copier.synchronize()
    assert not step.query()


def test_the_loader_does_without_pinned_memory(fake):
    pinned._sender.cache_clear()
    fake.refused.add("Pinned")
    with pytest.warns(RuntimeWarning, match="no pinned memory") as caught:
        found = loaded()
    pinned._sender.cache_clear()
    assert len(caught) == 1
    np.testing.assert_array_equal([x.numpy()[0] for x in found], 2 * ROWS)
