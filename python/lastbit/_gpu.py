"""PyTorch's GPU, as the harness's device (lb_device in plugin.h)."""

from ._arrays import Array, TorchArrays, arrays_named, host_bytes

CYCLES_A_MICROSECOND = 3000  # More than any GPU's, since a delay may be long but not short.


class Gpu:
    def __init__(self, device: str, own_stream: bool) -> None:
        import torch

        self.cuda = torch.cuda
        index = torch.device(device).index or 0
        self.cuda.set_device(index)
        # Not the default stream, so that a kernel which ignores the current one shows.
        self.stream = self.cuda.Stream() if own_stream else self.cuda.default_stream()
        self.cuda.set_stream(self.stream)
        arrays = arrays_named("torch", f"cuda:{index}")
        assert isinstance(arrays, TorchArrays)
        self.arrays = arrays
        self.description: str = self.cuda.get_device_name()
        self.can_start_early = not torch.version.hip and self.cuda.get_device_capability() >= (9, 0)
        self.allocations: dict[int, Array] = {}

    def allocate(self, count: int) -> int:
        memory = self.arrays.empty([count], "uint8")
        self.allocations[address := self.arrays.address(memory)] = memory
        return address

    def release(self, address: int) -> None:
        del self.allocations[address]
        self.cuda.empty_cache()

    def bytes_at(self, address: int, count: int) -> Array:
        for start, memory in self.allocations.items():
            if 0 <= address - start < len(memory):
                return memory[address - start : address - start + count]
        return self.arrays.torch.from_numpy(host_bytes(address, count))

    def copy(self, target: int, source: int, count: int) -> None:
        with self.cuda.stream(self.stream):
            self.bytes_at(target, count).copy_(self.bytes_at(source, count))

    def synchronize(self) -> None:
        self.stream.synchronize()

    def synchronize_all(self) -> None:
        self.cuda.synchronize()

    def delay(self, microseconds: float) -> None:
        self.cuda._sleep(int(microseconds * CYCLES_A_MICROSECOND))
