"""Passes tensors between PyTorch and Reprise on a GPU: round_trip.py LIBRARY [unittest's arguments]."""

import gc
import sys
import threading
import unittest
from collections.abc import Callable

import torch
from reprise import Reprise, Tensor

reprise: Reprise

SIZE = 1 << 16
DTYPES = "float16 bfloat16 float32 float64 int8 int16 int32 int64 uint8 uint16 uint32 uint64 bool"
DTYPES += " float8_e4m3fn float8_e5m2"


def ramp(*shape: int) -> torch.Tensor:
    return torch.arange(torch.Size(shape).numel(), dtype=torch.float32, device="cuda").reshape(shape)


def full(value: float) -> torch.Tensor:
    """A tensor that every stream can read at once."""
    x = torch.full((SIZE,), value, dtype=torch.float32, device="cuda")
    torch.cuda.synchronize()
    return x


def stall() -> None:
    """Keeps PyTorch's current stream busy for a good part of a second."""
    torch.cuda._sleep(500_000_000)


def values(x: torch.Tensor) -> set[float]:
    return set(x.tolist())


class Memory(unittest.TestCase):
    def check_round_trip(self, x: torch.Tensor) -> None:
        versioned = torch.from_dlpack(reprise.from_dlpack(x))
        self.assertEqual((versioned.shape, versioned.dtype, versioned.device), (x.shape, x.dtype, x.device))
        if x.numel() > 0:
            self.assertEqual((versioned.data_ptr(), versioned.stride()), (x.data_ptr(), x.stride()))
        del versioned
        reprise.sync()

        legacy = torch.from_dlpack(reprise.from_capsule(x.__dlpack__(stream=reprise.stream)).__dlpack__())
        self.assertEqual((legacy.shape, legacy.dtype), (x.shape, x.dtype))
        if x.numel() > 0:
            self.assertEqual((legacy.data_ptr(), legacy.stride()), (x.data_ptr(), x.stride()))

    def test_layouts_come_back_at_the_same_address(self) -> None:
        layouts = {
            "dense": ramp(4, 6),
            "transposed": ramp(4, 6).T,
            "sliced": ramp(4, 6, 8)[1:, ::2, 3:7],
            "scalar": ramp(4)[3],
            "empty": ramp(0, 3),
        }
        for name, x in layouts.items():
            with self.subTest(name):
                self.check_round_trip(x)
                for _ in range(2):  # eagerly, and replayed
                    result = torch.from_dlpack(reprise.from_dlpack(x).step())
                    self.assertEqual(result.tolist(), (x * x + x).tolist())

    def test_types_come_back_at_the_same_address(self) -> None:
        for name in DTYPES.split():
            with self.subTest(name):
                self.check_round_trip(torch.empty(3, 5, dtype=getattr(torch, name), device="cuda"))

    def test_refusals(self) -> None:
        refused = {"overlap": ramp(8).unfold(0, 4, 1), "no element type": ramp(4).to(torch.complex64)}
        for reason, x in refused.items():
            with self.subTest(reason), self.assertRaisesRegex(RuntimeError, reason):
                reprise.from_dlpack(x)
        with self.assertRaisesRegex(RuntimeError, "host memory"):
            reprise.from_capsule(torch.ones(4).__dlpack__())

    def test_pytorchs_memory_lasts_until_its_last_user_has_gone(self) -> None:
        gc.collect()
        reprise.sync()
        before = torch.cuda.memory_allocated()
        back = torch.from_dlpack(reprise.from_dlpack(full(3)))
        reprise.sync()
        self.assertEqual(torch.cuda.memory_allocated(), before + 4 * SIZE)
        self.assertEqual(values(back), {3})
        del back
        reprise.sync()
        self.assertEqual(torch.cuda.memory_allocated(), before)

    def test_reprises_memory_lasts_until_its_deleter_is_called(self) -> None:
        reprise.from_dlpack(full(1)).step()  # its graph keeps some memory
        gc.collect()
        before = reprise.sync()
        held = [torch.from_dlpack(reprise.from_dlpack(full(2)).step())]
        unused_capsule = reprise.from_dlpack(full(3)).step().__dlpack__()
        self.assertEqual(reprise.sync(), before + 2 * 4 * SIZE)
        self.assertEqual(values(held[0]), {6})

        del unused_capsule
        elsewhere = threading.Thread(target=held.clear)
        elsewhere.start()
        elsewhere.join()
        self.assertEqual(reprise.sync(), before)


class Ordering(unittest.TestCase):
    """In each test some work is still to run when the other library is given its tensor."""

    def setUp(self) -> None:
        self.producer = torch.cuda.Stream()
        self.consumer = torch.cuda.Stream()

    def tearDown(self) -> None:
        torch.cuda.synchronize()

    def from_slow_producer(self, take: Callable[[torch.Tensor], Tensor], consumer: torch.cuda.Stream) -> set[float]:
        """What the consumer sees of x² + x, where x becomes 4 late."""
        for value in (2, 3, 4):  # the first rounds load kernels and allocate, which may wait for the device
            x = full(0)
            with torch.cuda.stream(self.producer):
                stall()
                x.fill_(value)
                taken = take(x)
            with torch.cuda.stream(consumer):
                result = torch.from_dlpack(taken.step())
                producer_had_finished = self.producer.query()
                seen = values(result)
        self.assertFalse(producer_had_finished, "the host waited for the producer")
        return seen

    def test_handshakes_with_a_side_stream(self) -> None:
        self.assertEqual(self.from_slow_producer(reprise.from_dlpack, self.consumer), {20})

    def test_handshakes_with_the_default_stream(self) -> None:
        self.assertEqual(self.from_slow_producer(reprise.from_dlpack, torch.cuda.default_stream()), {20})

    def test_waiting_for_an_event(self) -> None:
        def take(x: torch.Tensor) -> Tensor:
            event = self.producer.record_event()
            reprise.after_event(event.cuda_event)
            return reprise.from_capsule(x.__dlpack__(stream=-1))

        self.assertEqual(self.from_slow_producer(take, self.consumer), {20})

    def test_without_a_handshake_the_result_is_stale(self) -> None:
        """This shows that the others can fail."""
        seen = self.from_slow_producer(lambda x: reprise.from_capsule(x.__dlpack__(stream=-1)), self.consumer)
        if seen == {20}:
            self.skipTest("the two streams share a hardware queue")
        self.assertEqual(seen, {0})

    def test_reprise_follows_a_slow_consumer(self) -> None:
        for consumer in (self.consumer, torch.cuda.default_stream()):
            for extra in (1, 2, 3):
                ours = reprise.from_dlpack(full(1)).step()
                with torch.cuda.stream(consumer):
                    theirs = torch.from_dlpack(ours)
                    stall()
                    theirs.add_(extra)
                    del theirs
                with torch.cuda.stream(self.producer):
                    seen = values(torch.from_dlpack(ours.step()))
                self.assertEqual(seen, {(2 + extra) * (3 + extra)})

    def test_memory_is_not_reused_under_a_slow_consumer(self) -> None:
        other = reprise.from_dlpack(full(9))
        for value in (1, 2, 3):
            ours = reprise.from_dlpack(full(value)).step()
            with torch.cuda.stream(self.consumer):
                theirs = torch.from_dlpack(ours)
                stall()
                copied = theirs.clone()
            del ours, theirs
            later = [other.step() for _ in range(8)]
            torch.cuda.synchronize()
            self.assertEqual(values(copied), {value * value + value})
            del later


if __name__ == "__main__":
    reprise = Reprise(sys.argv.pop(1))
    passed = unittest.main(exit=False, verbosity=2).result.wasSuccessful()
    gc.collect()
    reprise.close()  # it fails if a deleter has not been called
    sys.exit(not passed)
