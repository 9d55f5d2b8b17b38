"""The device and precision, chosen from what the machine can do."""

from __future__ import annotations

import ctypes
import os
import platform
import shutil
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from askfirst.errors import InputError
from askfirst.lm.engine.processes import Processes

if TYPE_CHECKING:
    import torch

DTYPES = {"fp32": "float32", "bf16": "bfloat16", "fp16": "float16"}
_GPU_DRIVERS = ("/dev/nvidiactl", "/dev/kfd", "/dev/dxg")
_FEW_ROWS = 8


@dataclass(frozen=True)
class Hardware:
    """A device and the precision of its arithmetic. With `int8`, linear layers are quantized for inference.

    Either may be asked for as `auto`, which is settled only when the weights need it, since that takes torch.
    """

    asked_device: str
    asked_precision: str
    int8: bool = False

    @cached_property
    def device(self) -> torch.device:
        return _device(self.asked_device)

    @cached_property
    def precision(self) -> str:
        return _fastest_precision(self.device) if self.asked_precision == "auto" else self.asked_precision

    @property
    def encoder_device(self) -> str:
        """Where a label memory's encoder runs: on a CUDA device if there is one, and else on the CPU."""
        has_driver = shutil.which("nvidia-smi") or any(Path(driver).exists() for driver in _GPU_DRIVERS)
        is_cpu = self.asked_device == "cpu" or (self.asked_device == "auto" and not has_driver)
        return "cpu" if is_cpu else str(self.device)

    @property
    def dtype(self) -> torch.dtype:
        import torch

        found: torch.dtype = getattr(torch, DTYPES[self.precision])
        return found

    @property
    def token_budget(self) -> int:
        """The tokens in one pass through the model, unless the user says otherwise."""
        return 8192 if self.device.type == "cuda" else 1024

    def spare_rows(self, rows: int) -> int:
        """The rows of padding that bring a product to one of a few sizes.

        In half precision a CPU compiles a kernel for each new size, which costs more than the padding.
        """
        if self.device.type != "cpu" or self.precision == "fp32" or rows <= _FEW_ROWS:
            return 0
        return -rows % max(_FEW_ROWS, 2 ** rows.bit_length() // 16)

    def autocast(self) -> torch.autocast:
        import torch

        if self.precision == "fp32":
            return torch.autocast(self.device.type, enabled=False)
        return torch.autocast(self.device.type, self.dtype)

    def __str__(self) -> str:
        import torch

        if self.device.type == "cuda":
            return f"{torch.cuda.get_device_name(self.device)}, {self.precision}"
        if self.device.type == "mps":
            return f"Apple GPU, {self.precision}"
        name = torch.cpu.get_capabilities().get("cpu_name") or platform.machine()
        threads = torch.get_num_threads()
        return f"{name} CPU, {threads} thread{'s' * (threads > 1)}, {'int8' if self.int8 else self.precision}"


@dataclass(frozen=True)
class Runtime:
    """Where and how a model runs. None of it is stored with the model."""

    hardware: Hardware
    processes: Processes
    trust_remote_code: bool = False
    sharded_for: int = 0
    """Unless 0, the weights are divided among the processes. They cannot grow then, and get so many tasks' tokens."""

    def __str__(self) -> str:
        several = f", {self.processes.size} processes{', sharded' * bool(self.sharded_for)}"
        return f"{self.hardware}{several * (self.processes.size > 1)}"

    def described(self, has_weights: bool) -> str:
        """The hardware in words. A label memory on a CPU does without torch, which would know the CPU's name."""
        return str(self) if has_weights or self.hardware.encoder_device != "cpu" else f"{platform.machine()} CPU"


def choose_hardware(device: str = "auto", precision: str = "auto", *, may_only_answer: bool = False) -> Hardware:
    if precision == "int8":
        if not may_only_answer or device not in ("auto", "cpu"):
            raise InputError("int8 is only for answering, on a CPU. Use the precision auto, fp32, bf16 or fp16.")
        return Hardware("cpu", "fp32", int8=True)
    if precision not in (*DTYPES, "auto"):
        raise InputError(f"Unknown precision {precision!r}. Use auto, fp32, bf16, fp16, or to answer int8.")
    return Hardware(device if device in ("auto", "cpu") else str(_device(device)), precision)


def _device(name: str) -> torch.device:
    import torch

    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"
    kind, _, index = name.partition(":")
    if name == "cpu" or (name == "mps" and torch.backends.mps.is_available()):
        return torch.device(name)
    if kind == "cuda":
        index = index or os.environ.get("LOCAL_RANK", "0")
        if index.isdecimal() and int(index) < torch.cuda.device_count():
            return torch.device("cuda", int(index))
    raise InputError(f"This machine has no device {name!r}. Use auto, cpu, or a cuda or mps device that it has.")


def _fastest_precision(device: torch.device) -> str:
    import torch

    if device.type == "cuda":
        return "bf16" if torch.cuda.get_device_capability(device)[0] >= 8 else "fp16"
    if device.type == "cpu":
        # Without native instructions bf16 is emulated, ten to a hundred times slower than fp32.
        capabilities = torch.cpu.get_capabilities()
        if capabilities.get("avx512_bf16") or capabilities.get("amx_bf16"):
            return "bf16"
    return "fp32"


def keep_freed_memory(keep: bool = True) -> None:
    """Have glibc reuse large blocks. By default it unmaps them, and each step faults them in again page by page.

    Unless it is to `keep` them, it unmaps even smaller ones: gaps between them would take what sharding saves.
    """
    if platform.libc_ver()[0] == "glibc":
        m_trim_threshold, m_mmap_threshold, m_mmap_max = -1, -3, -4
        libc = ctypes.CDLL(None)
        libc.mallopt(m_mmap_max, 0 if keep else 2**16)
        libc.mallopt(*(m_trim_threshold, 2**31 - 1) if keep else (m_mmap_threshold, 2**20))


def release_freed_memory() -> None:
    """Have glibc give back the gaps between blocks, which a long run of varied batches keeps widening."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
