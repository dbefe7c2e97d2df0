"""Python's DLPack protocol, over the functions of exports.go."""

from __future__ import annotations

import ctypes
from ctypes import byref, c_bool, c_char_p, c_int, c_int64, c_size_t, c_void_p, py_object
from typing import Protocol

# A capsule keeps only a pointer to its name, so these must live on. They are indexed by whether it is versioned.
NAMES = (b"dltensor", b"dltensor_versioned")
USED_NAMES = (b"used_dltensor", b"used_dltensor_versioned")

# These take a capsule by its address, since its destructor must not make a new reference to it.
Destructor = ctypes.CFUNCTYPE(None, c_void_p)
new_capsule = ctypes.PYFUNCTYPE(py_object, c_void_p, c_char_p, Destructor)(("PyCapsule_New", ctypes.pythonapi))
is_named = ctypes.PYFUNCTYPE(c_int, c_void_p, c_char_p)(("PyCapsule_IsValid", ctypes.pythonapi))
pointer_of = ctypes.PYFUNCTYPE(c_void_p, c_void_p, c_char_p)(("PyCapsule_GetPointer", ctypes.pythonapi))
rename = ctypes.PYFUNCTYPE(c_int, c_void_p, c_char_p)(("PyCapsule_SetName", ctypes.pythonapi))


class Producer(Protocol):
    def __dlpack__(self, *, stream: int | None, max_version: tuple[int, int] | None) -> object: ...


class Reprise:
    """The shared library, with a stream on the first GPU. ctypes releases the GIL during each call to it."""

    def __init__(self, path: str) -> None:
        self.library = ctypes.CDLL(path)
        self.destructor = Destructor(self.delete_if_unused)
        device_type, index, stream = c_int(), c_int(), c_size_t()
        self.call("repriseOpen", byref(device_type), byref(index), byref(stream))
        self.device = (device_type.value, index.value)
        self.stream = stream.value

    def call(self, name: str, *args: object) -> None:
        function = getattr(self.library, name)
        function.restype = c_void_p
        message = function(*args)
        if message:
            text = ctypes.string_at(message).decode()
            ctypes.CDLL(None).free(c_void_p(message))
            raise RuntimeError(text)

    def from_dlpack(self, producer: Producer) -> Tensor:
        """The producer makes our stream wait for its work."""
        return self.from_capsule(producer.__dlpack__(stream=self.stream, max_version=(1, 1)))

    def from_capsule(self, capsule: object) -> Tensor:
        versioned = bool(is_named(id(capsule), NAMES[True]))
        managed = pointer_of(id(capsule), NAMES[versioned])
        handle = c_size_t()
        self.call("repriseImport", c_void_p(managed), c_bool(versioned), byref(handle))
        rename(id(capsule), USED_NAMES[versioned])  # Reprise now calls the deleter, so the capsule must not
        return Tensor(self, handle)

    def delete_if_unused(self, capsule: int) -> None:
        for versioned in (False, True):
            if is_named(capsule, NAMES[versioned]):
                self.call("repriseDelete", c_void_p(pointer_of(capsule, NAMES[versioned])), c_bool(versioned))

    def after_event(self, event: int) -> None:
        self.call("repriseAfterEvent", c_size_t(event))

    def sync(self) -> int:
        """Waits for Reprise's work, and returns how many bytes of its own memory are in use."""
        in_use = c_int64()
        self.call("repriseSync", byref(in_use))
        return in_use.value

    def close(self) -> None:
        self.call("repriseClose")


class Tensor:
    """One of Reprise's tensors, which torch.from_dlpack and its like accept."""

    def __init__(self, reprise: Reprise, handle: c_size_t) -> None:
        self.reprise = reprise
        self.handle = handle

    def __del__(self) -> None:
        self.reprise.call("repriseFree", self.handle)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self.reprise.device

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> object:
        if copy or dl_device not in (None, self.reprise.device):
            raise BufferError("Reprise shares a tensor where it is, and makes no copy")
        versioned = max_version is not None and max_version[0] >= 1
        managed = c_size_t()
        self.reprise.call("repriseExport", self.handle, c_int64(stream or 0), c_bool(versioned), byref(managed))
        return new_capsule(managed.value, NAMES[versioned], self.reprise.destructor)

    def step(self) -> Tensor:
        """x² + x."""
        result = c_size_t()
        self.reprise.call("repriseStep", self.handle, byref(result))
        return Tensor(self.reprise, result)
