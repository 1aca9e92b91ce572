"""What the process must have set before MLX is imported."""

import ctypes
import os
import sys
from contextlib import suppress

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD, M_ARENA_MAX = -1, -3, -8  # glibc's malloc.h


def prepare() -> None:
    # macOS kills long GPU work while the display is on, unless the driver is told to wait.
    os.environ.setdefault("AGX_RELAX_CDM_CTXSTORE_TIMEOUT", "1")
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    if sys.platform != "linux":
        return
    # MLX's Linux wheel links the reference BLAS, which is 50 times slower; symbols loaded first win.
    with suppress(OSError):  # preflight measures the speed, and names the package to install
        ctypes.CDLL("libopenblas.so.0", ctypes.RTLD_GLOBAL)
    # Keep freed arrays in the heap: mapping them again costs a page fault for every 4 KB.
    libc = ctypes.CDLL(None)
    libc.mallopt(M_TRIM_THRESHOLD, 2**31 - 1)
    libc.mallopt(M_MMAP_THRESHOLD, 2**25)
    libc.mallopt(M_ARENA_MAX, 1)  # a thread's own arena gives its pages back whatever the thresholds
