"""A stand-in libamdhip64.so: the real hip-python calls it, and it hands each launch to the emulator."""

import ctypes
import functools
import itertools
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from gcnpy.codeobject import llvm
from gcnpy.codeobject.loading import load_all
from gcnpy.devices.emulator import Emulator
from gcnpy.errors import GcnError, KernelFault

# Statuses and copy directions, from hip_runtime_api.h.
INVALID_VALUE, OUT_OF_MEMORY, NO_DEVICE, INVALID_DEVICE = 1, 2, 100, 101
NO_BINARY, INVALID_HANDLE, NOT_FOUND, NOT_READY, ILLEGAL_ADDRESS, UNKNOWN = 209, 400, 500, 600, 700, 999
HOST_TO_DEVICE, DEVICE_TO_HOST = 1, 2
ARCH_NAME_OFFSET = 1160
ELAPSED_MS = 0.25


class Runtime:
    """One method for each HIP function. Every argument arrives as a 64-bit word."""

    def __init__(self, *target_ids):
        self.target_ids = target_ids
        self.current = 0
        self.calls = []
        self.failures = {}
        self.crashes = []
        self.memory, self.modules, self.functions, self.events = {}, {}, {}, {}
        self.launches = []
        self.pending = 0
        self.handles = itertools.count(0x7000_0000_0000, 1 << 32)

    def dispatch(self, name, words):
        self.calls.append(name)
        if name in self.failures:
            return self.failures[name]
        method = getattr(self, name)
        try:
            return method(*words[: method.__code__.co_argcount - 1]) or 0
        except Exception as error:  # An exception cannot cross the C frames.
            self.crashes.append(error)
            return UNKNOWN

    def new(self, table, out, value):
        handle = ctypes.c_uint64.from_address(out).value = next(self.handles)
        table[handle] = value

    def at(self, address):
        """The device's bytes from an address to the end of its allocation."""
        return next(
            data[address - base :] for base, data in self.memory.items() if 0 <= address - base < len(data)
        )

    def hipGetDeviceCount(self, out):
        ctypes.c_int.from_address(out).value = len(self.target_ids)
        return 0 if self.target_ids else NO_DEVICE

    def hipGetDevice(self, out):
        ctypes.c_int.from_address(out).value = self.current

    def hipSetDevice(self, index):
        self.current = u32(index)

    def hipGetDevicePropertiesR0600(self, out, index):
        from rocm.bindings import hip

        properties = hip.hipDeviceProp_t.fromObj(out)
        properties.totalGlobalMem, properties.multiProcessorCount = 1 << 30, 60
        ctypes.memmove(out, b"Stand-in\0", 9)
        name = self.target_ids[u32(index)].encode() + b"\0"
        ctypes.memmove(out + ARCH_NAME_OFFSET, name, len(name))

    def hipMalloc(self, out, size):
        if size:
            self.new(self.memory, out, np.full(size, 0xCD, np.uint8))

    def hipFree(self, address):
        return INVALID_VALUE if self.memory.pop(address, None) is None else 0

    def hipMemcpyAsync(self, to, source, size, kind, stream):
        if u32(kind) == HOST_TO_DEVICE:
            self.at(to)[:size] = host_bytes(source, size)
        else:
            assert u32(kind) == DEVICE_TO_HOST
            host_bytes(to, size)[:] = self.at(source)[:size]

    def hipStreamSynchronize(self, stream):
        self.calls[-1] += f"({stream})"

    def hipModuleLoadData(self, out, image):
        # Like the real one, it has only the ELF header to tell it the length.
        sections_at = ctypes.c_uint64.from_address(image + 40).value
        size = sections_at + 64 * ctypes.c_uint16.from_address(image + 60).value
        programs = load_all(ctypes.string_at(image, size))
        if not self.target_ids[self.current].startswith(programs[0].target.processor):
            return NO_BINARY
        return self.new(self.modules, out, programs)

    def hipModuleUnload(self, module):
        return INVALID_HANDLE if self.modules.pop(module, None) is None else 0

    def hipModuleGetFunction(self, out, module, name):
        for program in self.modules[module]:
            if program.metadata[".name"].encode() == ctypes.string_at(name):
                return self.new(self.functions, out, (module, program))
        return NOT_FOUND

    def hipEventCreate(self, out):
        self.new(self.events, out, "new")

    def hipEventRecord(self, event, stream):
        self.events[event] = "recorded"

    def hipEventSynchronize(self, event):
        self.events[event] = "done"
        status, self.pending = self.pending, 0
        return status

    def hipEventElapsedTime(self, out, start, stop):
        ctypes.c_float.from_address(out).value = ELAPSED_MS
        return 0 if (self.events[start], self.events[stop]) == ("recorded", "done") else NOT_READY

    def hipEventDestroy(self, event):
        del self.events[event]

    def hipModuleLaunchKernel(self, function, gx, gy, gz, bx, by, bz, lds, stream, parameters, extra):
        assert not extra
        return self.run(function, (gx, gy, gz), (bx, by, bz), lds, stream, parameters, False)

    def hipModuleLaunchCooperativeKernel(self, function, gx, gy, gz, bx, by, bz, lds, stream, parameters):
        return self.run(function, (gx, gy, gz), (bx, by, bz), lds, stream, parameters, True)

    def run(self, function, grid, block, lds, stream, parameters, cooperative):
        module, program = self.functions[function]
        if module not in self.modules:
            return INVALID_HANDLE
        explicit = [argument for argument in program.arguments if not argument.hidden]
        pointers = (ctypes.c_uint64 * len(explicit)).from_address(parameters) if explicit else ()
        args = [self.value(a, ctypes.string_at(p, a.size)) for a, p in zip(explicit, pointers, strict=True)]
        self.launches.append({"gpu": self.current, "stream": stream, "cooperative": cooperative})
        emulator = Emulator(self.target_ids[self.current])
        try:
            emulator.launch(program, [*map(u32, grid)], args, [*map(u32, block)], cooperative, u32(lds))
        except KernelFault:
            self.pending = ILLEGAL_ADDRESS  # Launches are asynchronous, so the next wait reports it.
        except GcnError:
            return INVALID_VALUE
        return 0

    def value(self, argument, data):
        if not argument.pointer:
            return data if argument.dtype is None else np.frombuffer(data, argument.dtype)[0]
        if not (address := int.from_bytes(data, "little")):
            return None
        dtype = np.dtype("u1") if argument.dtype is None else argument.dtype.base
        rest = self.at(address)
        return rest[: len(rest) // dtype.itemsize * dtype.itemsize].view(dtype)


def u32(word):
    return word & 0xFFFFFFFF


def host_bytes(address, size):
    return np.frombuffer((ctypes.c_uint8 * size).from_address(address), np.uint8)


FUNCTIONS = [name for name in vars(Runtime) if name.startswith("hip")]
WORDS = 11
Hook = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_int, ctypes.POINTER(ctypes.c_uint64))


class Library:
    """The shared library, whose every function forwards to `runtime`. It stays in the process for good."""

    def __init__(self):
        self.runtime = Runtime()
        words = [f"a{i}" for i in range(WORDS)]
        source = "int (*hook)(int, long *);\n" + "".join(
            f"int {name}({', '.join('long ' + word for word in words)})"
            f"{{ return hook({number}, (long[]){{{', '.join(words)}}}); }}\n"
            for number, name in enumerate(FUNCTIONS)
        )
        tools = llvm.toolchain()
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "hip.c").write_text(source)
            compile_it = [*tools.clang, "-target", "x86_64-linux-gnu", "-fPIC", "-c", "hip.c"]
            link_it = [*tools.lld, "-shared", "-soname", "libamdhip64.so", "hip.o", "-o", "libamdhip64.so"]
            for command in (compile_it, link_it):
                subprocess.run(command, cwd=folder, check=True)
            # Once it is loaded, the system loader gives it to whoever asks for that name.
            self.handle = ctypes.CDLL(str(Path(folder, "libamdhip64.so")))
        self.hook = Hook(lambda number, words: self.runtime.dispatch(FUNCTIONS[number], words[:WORDS]))
        ctypes.c_void_p.in_dll(self.handle, "hook").value = ctypes.cast(self.hook, ctypes.c_void_p).value


library = functools.cache(Library)
