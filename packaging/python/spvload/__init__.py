"""Verify and cache the programs that OpenCL drivers build."""

from ._files import Error
from ._layer import TooLateError, enable
from ._verify import Build, Module, Remark, Report, verify

__all__ = [
    "Build",
    "Error",
    "Module",
    "Remark",
    "Report",
    "TooLateError",
    "enable",
    "verify",
]
