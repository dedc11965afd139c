"""Runs the C library beside PyTorch and CuPy, and goes on after a case that fails."""

import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from ctypes import c_size_t, c_void_p
from functools import partial

import shim
import torch
from peers import CUPY, PYTORCH, Peer

BEFORE = [0, 1, 2, 3, 4, 5]
AFTER = [10, 11, 12, 13, 14, 15]
DELAY_MS = 60


def expect(what: str, found: object, wanted: object) -> None:
    if found != wanted:
        raise AssertionError(f"{what}: found {found}, wanted {wanted}")


def flat(rows: list[list[int]]) -> list[int]:
    return [number for row in rows for number in row]


@contextmanager
def streams(peer: Peer) -> Iterator[tuple[c_void_p, c_void_p, shim.Kernels]]:
    """A new stream, the peer's current one, and the kernels. The shim holds nothing afterwards."""
    context = shim.make("device_primary_context", 0)
    ours = shim.make("stream_create", context)
    theirs = shim.make("stream_borrow", c_void_p(peer.current_stream()))
    kernels = shim.Kernels(theirs)
    try:
        yield ours, theirs, kernels
    finally:
        peer.synchronize()
        kernels.close()
        shim.call("stream_destroy", ours)
        shim.call("stream_destroy", theirs)
        shim.call("context_destroy", context)


def pytorch_works_after_the_shim_has_closed() -> None:
    tensor = PYTORCH.numbers()
    with streams(PYTORCH) as (_, theirs, kernels):
        buffer = shim.make("buffer_borrow", c_void_p(tensor.data_ptr()), c_size_t(24))
        tensor.mul_(2)
        kernels.add_late(theirs, shim.address(buffer), 6, DELAY_MS)
        tensor.mul_(3)
        wanted = [(2 * number + 10) * 3 for number in BEFORE]
        expect("the shim's view", shim.download(theirs, buffer), wanted)
        shim.call("buffer_destroy", buffer)
    expect("the tensor", flat(tensor.tolist()), wanted)
    expect("its sum", tensor.sum().item(), sum(wanted))
    ones = torch.ones(64, 64, device="cuda")
    expect("a new matrix product", (ones @ ones).sum().item(), 64**3)


def shim_takes(peer: Peer, waiter: str) -> list[int]:
    """What our stream reads of the peer's array, while the peer's stream is still to write it."""
    held = peer.held()
    array = peer.numbers()
    peer.synchronize()
    with streams(peer) as (ours, theirs, kernels):
        kernels.add_late(theirs, peer.address(array), 6, DELAY_MS)
        stream = shim.raw(ours) if waiter == "peer" else -1
        capsule = array.__dlpack__(stream=stream, max_version=(1, 0))
        buffer, layout = shim.take(capsule, *((theirs, ours) if waiter == "shim" else ()))
        seen = shim.download(ours, buffer)
        peer.synchronize()
        expect("the address", shim.address(buffer), peer.address(array))
        expect("the type", (layout.code, layout.bits, layout.lanes), (0, 32, 1))
        expect("the shape", layout.shape[: layout.ndim], [2, 3])
        del array, capsule
        expect("the buffer keeps the array", peer.held() > held, True)
        shim.call("buffer_destroy", buffer)
        expect("the bytes held after the deleter", peer.held(), held)
    return seen


def peer_takes(peer: Peer, waiter: str) -> list[int]:
    """What the peer reads of our buffer, while our stream is still to write it."""
    with streams(peer) as (ours, _, kernels):
        buffer = shim.upload(ours, BEFORE)
        start = shim.address(buffer)
        kernels.add_late(ours, start, 6, DELAY_MS)
        array = peer.from_dlpack(shim.Offered(buffer, [2, 3], ours if waiter == "shim" else None))
        seen = flat(array.tolist())
        expect("the address", peer.address(array), start)
        expect("the shape", tuple(array.shape), (2, 3))
        expect("the array keeps the buffer", shim.is_allocated(start), True)
        del array
        expect("allocated after the deleter", shim.is_allocated(start), False)
    return seen


def hand_over(exchange: Callable[[Peer, str], list[int]], peer: Peer, *waiters: str) -> None:
    # Any one try may be ordered by accident: by a first use, or by streams that share a queue.
    stale = any(exchange(peer, "nobody") == BEFORE for _ in range(4))
    for waiter in waiters:
        expect(f"after the {waiter} hands over", exchange(peer, waiter), AFTER)
    expect("with no hand-over the old values are read", stale, True)


def strided_is_refused_and_slices_are_not(peer: Peer) -> None:
    held = peer.held()
    array = peer.numbers()
    try:
        shim.take(array.T.__dlpack__(max_version=(1, 0)))
        raise AssertionError("a transposed array was imported")
    except shim.ShimError as error:
        expect(f"{error} names the cause", "not contiguous" in str(error), True)
    peer.synchronize()
    with streams(peer) as (ours, _, _):
        for rows, wanted in ((slice(1, 2), [3, 4, 5]), (slice(0, 0), [])):
            buffer, _layout = shim.take(array[rows].__dlpack__(max_version=(1, 0)))
            expect(f"the rows {rows}", shim.download(ours, buffer), wanted)
            shim.call("buffer_destroy", buffer)
    del array
    expect("the bytes held at the end", peer.held(), held)


def pinned_tensor_is_imported() -> None:
    tensor = torch.arange(6, dtype=torch.int32).pin_memory()
    with streams(PYTORCH) as (ours, _, _):
        buffer, _layout = shim.take(tensor.__dlpack__(max_version=(1, 0)))
        expect("the address", shim.address(buffer), tensor.data_ptr())
        expect("the values", shim.download(ours, buffer), BEFORE)
        shim.call("buffer_destroy", buffer)


def cases(peer: Peer) -> Iterator[tuple[str, Callable[[], None]]]:
    if peer is PYTORCH:
        yield "it works after the shim has closed", pytorch_works_after_the_shim_has_closed
        yield "a pinned tensor is imported", pinned_tensor_is_imported
    yield "the shim takes its array", partial(hand_over, shim_takes, peer, "peer", "shim")
    yield "it takes the shim's buffer", partial(hand_over, peer_takes, peer, "shim")
    yield "only contiguous arrays pass", partial(strided_is_refused_and_slices_are_not, peer)


def main() -> int:
    failed = 0
    for peer in (PYTORCH, CUPY):
        for which, stream in (("side", peer.side_stream), ("default", peer.default_stream)):
            for name, case in cases(peer):
                label = f"{peer.name}, {which} stream: {name}"
                try:
                    with stream():
                        case()
                    print("ok     ", label)
                except Exception:  # noqa: BLE001
                    failed += 1
                    print("FAILED ", label, traceback.format_exc(), sep="\n")
    print(failed, "failed")
    return int(failed != 0)


if __name__ == "__main__":
    sys.exit(main())
