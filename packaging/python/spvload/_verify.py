"""`spvload verify`, with its report as objects."""

from __future__ import annotations

import json
import os
import subprocess
from collections.abc import Iterable
from dataclasses import dataclass, field, fields
from typing import Any, Literal, TypeVar, Union

from ._files import Error, installed

_Path = Union[str, "os.PathLike[str]"]
_Verdict = Literal["verified", "failed", "unchecked"]
_Record = TypeVar("_Record", "Build", "Module", "Remark")


@dataclass(frozen=True)
class Build:
    """One module on one device, target or compiler."""

    name: str
    status: _Verdict
    error: str | None
    explanation: list[str]
    missing: list[str]
    log: str = field(repr=False)
    cache: Literal["hit", "miss", "off"]
    seconds: float


@dataclass(frozen=True)
class Module:
    source: str
    status: _Verdict
    known: bool
    """Whether the baseline lists all its failures."""
    kernels: list[str] = field(repr=False)
    explanation: list[str]
    warnings: list[str]
    devices: list[Build]


@dataclass(frozen=True)
class Remark:
    """An input that gave no module."""

    source: str
    message: str
    unchecked: bool


@dataclass(frozen=True)
class Report:
    """It is true if the run passed. As text, it says why not."""

    exit_status: int
    modules: list[Module] = field(repr=False)
    errors: list[Remark]
    skipped: list[Remark] = field(repr=False)
    json: dict[str, Any] = field(repr=False)
    """The whole document, with the fields that have no attribute."""

    @property
    def failed(self) -> list[Module]:
        """The modules that failed in a way that the baseline does not list."""
        return [m for m in self.modules if m.status == "failed" and not m.known]

    def __bool__(self) -> bool:
        return self.exit_status == 0

    def __str__(self) -> str:
        lines = [f"{len(self.failed)} of {len(self.modules)} modules failed"]
        for module in self.modules:
            has_error = any(build.error for build in module.devices)
            if module.known or not (module.status == "failed" or has_error):
                continue
            lines += [module.source, *(f"  {line}" for line in module.explanation)]
            for build in module.devices:
                lines += [f"  {build.name}: {line}" for line in build.explanation]
        remarks = self.errors + [remark for remark in self.skipped if remark.unchecked]
        lines += [f"{remark.source}: {remark.message}" for remark in remarks]
        lines += [f"no module has {name}" for name in self.json["missing_expected"]]
        if self.json["unable"]:
            lines.append(self.json["unable"])
        return "\n".join(lines)


def verify(
    paths: _Path | Iterable[_Path],
    *,
    static: bool = False,
    strict: bool = False,
    target: _Path | Iterable[_Path] = (),
    compile_for: str | Iterable[str] = (),
    device: str | Iterable[str] = (),
    expect: str | Iterable[str] = (),
    baseline: _Path | None = None,
    flags: str | Iterable[str] = (),
) -> Report:
    """Runs `spvload verify`. Each argument is the flag of that name, and `flags` are any others.

    A module that fails is in the report. Only a wrong argument or setting raises `Error`.
    """
    command = [str(installed("bin", "spvload")), "verify", "--json", *_texts(flags)]
    command += ["--static"] * static + ["--strict"] * strict
    for flag, values in [
        ("target", target),
        ("compile-for", compile_for),
        ("device", device),
        ("expect", expect),
        ("baseline", baseline or ()),
    ]:
        command += [f"--{flag}={value}" for value in _texts(values)]
    ran = subprocess.run(
        [*command, "--", *_texts(paths)],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        check=False,
    )
    if not ran.stdout:
        raise Error(ran.stderr.decode(errors="replace").strip())
    document = json.loads(ran.stdout)
    return Report(
        exit_status=ran.returncode,
        modules=[_module(module) for module in document["modules"]],
        errors=[_record(Remark, remark) for remark in document["errors"]],
        skipped=[_record(Remark, remark) for remark in document["skipped"]],
        json=document,
    )


def _texts(values: _Path | Iterable[_Path]) -> list[str]:
    if isinstance(values, (str, os.PathLike)):
        return [os.fspath(values)]
    return [os.fspath(value) for value in values]


def _module(found: dict[str, Any]) -> Module:
    devices = [_record(Build, build) for build in found["devices"]]
    return _record(Module, {**found, "devices": devices})


def _record(kind: type[_Record], found: dict[str, Any]) -> _Record:
    return kind(**{each.name: found[each.name] for each in fields(kind)})
