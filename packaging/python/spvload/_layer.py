"""Turns the layer on in this process."""

from __future__ import annotations

import ctypes
import os
from pathlib import Path

from ._files import Error, installed

_LAYER = "libspvload_layer.so"
_OPENCL_LIBRARIES = ("libOpenCL", "libmali", "libGLES_mali", "libPVROCL")


class TooLateError(Error):
    """OpenCL was loaded before `enable` was called."""


def enable(*, fill: bool = False) -> None:
    """Verifies and caches the OpenCL builds of this process and of its children.

    Call it before importing anything that loads OpenCL, or it raises `TooLateError`.
    If the layer is already on, it does nothing. `fill` stores builds on PoCL too,
    where that is slow.
    """
    loaded = _loaded_libraries()
    if _LAYER in loaded:
        return
    for name in loaded:
        if name.startswith(_OPENCL_LIBRARIES):
            raise TooLateError(
                f"{name} is already loaded, so it is too late for the layer; call "
                "spvload.enable() before importing pyopencl, dpnp, openmm or the like. "
                "In a notebook, restart the kernel first"
            )
    layer = str(installed("lib", _LAYER))
    if ":" in layer:
        raise Error(f"{layer} has a colon, which OpenCL cannot take; move the folder")
    _append("OPENCL_LAYERS", ":", layer)
    # This one is for child processes, and is split at spaces.
    if " " not in layer:
        _append("LD_PRELOAD", ":", layer)
    if fill:
        _append("SPVLOAD_QUIRKS", ",", "-slow-binaries")
    # This reaches an ICD loader that ignores layers, as the one in pyopencl's wheel does.
    ctypes.CDLL(layer, mode=ctypes.RTLD_GLOBAL)


def _loaded_libraries() -> set[str]:
    lines = Path("/proc/self/maps").read_text(errors="replace").splitlines()
    return {line.rpartition("/")[2] for line in lines if "/" in line}


def _append(variable: str, separator: str, item: str) -> None:
    earlier = os.environ.get(variable)
    os.environ[variable] = f"{earlier}{separator}{item}" if earlier else item
