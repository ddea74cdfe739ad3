"""Makes the launches that capture.py saved on a real GPU, and prints recorded.json.

It needs only ptxas and the driver, so the PTX may come from another machine's compilers.
"""

import ctypes
import hashlib
import json
import lzma
import pickle
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Sequence
from ctypes import byref, c_int, c_size_t, c_uint32, c_uint64, c_void_p
from pathlib import Path
from typing import Any

MOST_DYNAMIC_SHARED_BYTES = 8  # A CUfunction_attribute.
L2_PROMOTION_128B = 2


def digest(buffers: Iterable[bytes]) -> str:
    return hashlib.sha256(b"".join(buffers)).hexdigest()[:16]


def array(kind: Any, values: Sequence[int]) -> Any:
    return (kind * len(values))(*values)


def assemble(ptx: str, may_fuse: bool) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        source, binary = Path(folder, "kernel.ptx"), Path(folder, "kernel.cubin")
        # Triton names the newest version that its own ptxas has, and uses nothing of it.
        source.write_text(re.sub(r"\.version 9\.\d+", ".version 8.8", ptx))
        subprocess.run(
            ["ptxas", "-arch=sm_90a", f"--fmad={str(may_fuse).lower()}", source, "-o", binary], check=True
        )
        return binary.read_bytes()


class Gpu:
    def __init__(self) -> None:
        self.driver = ctypes.CDLL("libcuda.so.1")
        context, name = c_void_p(), ctypes.create_string_buffer(256)
        self.call("cuInit", 0)
        self.call("cuDevicePrimaryCtxRetain", byref(context), 0)
        self.call("cuCtxSetCurrent", context)
        self.call("cuDeviceGetName", name, len(name), 0)
        self.name = name.value.decode()

    def call(self, function: str, *arguments: object) -> None:
        if status := getattr(self.driver, function)(*arguments):
            raise RuntimeError(f"{function} gave CUresult {status}")

    def upload(self, contents: bytes) -> int:
        address = c_uint64()
        self.call("cuMemAlloc_v2", byref(address), c_size_t(len(contents)))
        self.call("cuMemcpyHtoD_v2", address, contents, c_size_t(len(contents)))
        return address.value

    def download(self, address: int, size: int) -> bytes:
        contents = ctypes.create_string_buffer(size)
        self.call("cuMemcpyDtoH_v2", contents, c_uint64(address), c_size_t(size))
        return contents.raw

    def pack(self, argument: Any, addresses: list[int]) -> bytes:
        """A pointer is a buffer's index and an offset, and a list describes a tensor map."""
        if isinstance(argument, bytes):
            return argument
        if isinstance(argument, tuple):
            return int(addresses[argument[0]] + argument[1]).to_bytes(8, "little")
        element, (index, offset), extents, pitches, box, swizzle, fill = argument
        room = ctypes.create_string_buffer(256)
        aligned = ctypes.addressof(room) + -ctypes.addressof(room) % 128
        shape = (
            array(c_uint64, extents),
            array(c_uint64, pitches),
            array(c_uint32, box),
            array(c_uint32, [1] * len(box)),
        )
        data = c_void_p(addresses[index] + offset)
        self.call(
            "cuTensorMapEncodeTiled",
            c_void_p(aligned),
            element,
            len(box),
            data,
            *shape,
            0,
            swizzle,
            L2_PROMOTION_128B,
            int(fill),
        )
        return ctypes.string_at(aligned, 128)

    def run(self, launch: dict[str, Any]) -> list[bytes]:
        """Returns its buffers."""
        module, function = c_void_p(), c_void_p()
        self.call("cuModuleLoadData", byref(module), assemble(launch["program"], launch["may_fuse"]))
        self.call("cuModuleGetFunction", byref(function), module, launch["kernel"].encode())
        self.call("cuFuncSetAttribute", function, MOST_DYNAMIC_SHARED_BYTES, c_int(launch["shared_bytes"]))
        addresses = [self.upload(contents) for contents in launch["memory"]]
        packed = [ctypes.create_string_buffer(self.pack(one, addresses)) for one in launch["arguments"]]
        pointers = array(c_void_p, [ctypes.addressof(one) for one in packed])
        self.call(
            "cuLaunchKernel",
            function,
            *launch["grid"],
            *launch["block"],
            launch["shared_bytes"],
            None,
            pointers,
            None,
        )
        self.call("cuCtxSynchronize")
        return [
            self.download(at, len(contents)) for at, contents in zip(addresses, launch["memory"], strict=True)
        ]


def main(path: str) -> None:
    gpu, recorded = Gpu(), {}
    for name, launch in pickle.loads(lzma.decompress(Path(path).read_bytes())).items():
        recorded[name] = {"code": launch["code"], "result": digest(gpu.run(launch))}
    print(json.dumps({"gpu": gpu.name, "launches": recorded}, indent=1))


if __name__ == "__main__":
    main(*sys.argv[1:])
