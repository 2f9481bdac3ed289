"""These process-wide settings make training quick and quiet. Only the command applies them."""

import ctypes
import logging
import platform
import threading
import warnings
from typing import Any

import torch
from lightning.pytorch.accelerators import CUDAAccelerator

from datamodules import CorpusDataModule, TextDataModule
from lightning_modules import GPTModule

WORTH_A_GPU = 5e8  # parameters × tokens in a step. Below it, a step is mostly the time of launching kernels
M_TRIM_THRESHOLD = -1  # two options of mallopt, from glibc's malloc.h
M_MMAP_THRESHOLD = -3


def prepare_process() -> None:
    if platform.libc_ver()[0] == "glibc":
        # glibc returns each step's freed tensors to the system, and faults them in again at the next.
        ctypes.CDLL(None).mallopt(M_TRIM_THRESHOLD, 2**29)
        ctypes.CDLL(None).mallopt(M_MMAP_THRESHOLD, 2**25)
    for name in ("lightning", "lightning.pytorch", "lightning.fabric"):  # tips, adverts and lists of devices
        logging.getLogger(name).setLevel(logging.WARNING)
    warnings.filterwarnings("ignore", module=r"lightning\.|torchmetrics\.")
    warnings.filterwarnings("ignore", category=DeprecationWarning)
    # TensorBoard's writer thread hands a failed write to the main thread, which reports it.
    threading.excepthook = lambda crash: (
        None if isinstance(crash.exc_value, OSError) else threading.__excepthook__(crash)
    )


def device_options(options: dict[str, Any], module: GPTModule, data: CorpusDataModule) -> dict[str, Any]:
    """Returns the trainer's accelerator and precision, with a choice made wherever the user left them open."""
    accelerator = options["accelerator"]
    precision = options["precision"]
    if accelerator == "auto":
        parameters = sum(weight.numel() for weight in module.parameters())
        work = parameters * data.batch_size * data.context
        accelerator = default_accelerator(work, options["devices"])
    if precision is None and isinstance(data, TextDataModule) and has_fast_bfloat16(accelerator):
        precision = "bf16-mixed"
    return {"accelerator": accelerator, "precision": precision}


def default_accelerator(work: float, processes: object) -> str:
    """Returns `cuda` if there is such a device and enough for it to do. Lightning would take any GPU, Apple's too."""
    return "cuda" if (work >= WORTH_A_GPU or processes != 1) and CUDAAccelerator.is_available() else "cpu"


def has_fast_bfloat16(accelerator: object) -> bool:
    """Returns whether the device multiplies bfloat16 in hardware. Emulating it is far slower than float32."""
    if accelerator in ("gpu", "cuda") and CUDAAccelerator.is_available():
        return torch.cuda.is_bf16_supported(including_emulation=False)
    if accelerator != "cpu" or not torch.backends.mkldnn.is_available():
        return False
    features = torch.cpu.get_capabilities()
    uses_avx_512 = torch.backends.cpu.get_cpu_capability() == "AVX512"  # ATEN_CPU_CAPABILITY can switch it off
    return uses_avx_512 and bool(features.get("avx512_bf16") or features.get("amx_bf16"))
