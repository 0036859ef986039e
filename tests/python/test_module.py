"""The Python module, from an installed wheel. scripts/test-packages runs this beside two modules."""

import subprocess
import sys
from pathlib import Path

import pytest
import spvload

BUILD = """
import pyopencl
context = pyopencl.create_some_context(interactive=False)
program = pyopencl.Program(context, open("{}", "rb").read()).build()
print(program.kernel_names)
"""


def python(script):
    command = [sys.executable, "-c", script]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def test_enable_caches_and_verifies_what_pyopencl_builds(tmp_path, monkeypatch):
    monkeypatch.setenv("SPVLOAD_CACHE_DIR", str(tmp_path))
    monkeypatch.setenv("SPVLOAD_LOG", "info")
    enable = "import spvload; spvload.enable(); spvload.enable()"
    cold, warm = (python(enable + BUILD.format("basic.spv")) for _ in range(2))
    assert "saxpy" in cold.stdout and cold.stdout == warm.stdout, cold.stderr
    assert "loaded from the cache" not in cold.stderr
    assert "loaded from the cache" in warm.stderr
    broken = python(enable + BUILD.format("broken.spv"))
    assert "damp(float), which nothing defines" in broken.stderr


def test_enable_says_when_it_is_too_late():
    ran = python("import pyopencl, spvload; spvload.enable()")
    assert "TooLateError" in ran.stderr and "before importing pyopencl" in ran.stderr


def test_verify_gives_the_report_as_objects():
    passed = spvload.verify("basic.spv", expect="saxpy")
    assert passed and passed.modules[0].devices[0].status == "verified"
    report = spvload.verify([Path("basic.spv"), "broken.spv"], target="mali-g52")
    assert not report and report.exit_status == 1
    assert [module.source for module in report.failed] == ["broken.spv"]
    assert "damp(float), which nothing defines" in str(report)


def test_a_missing_file_fails_the_report_and_a_wrong_argument_raises():
    report = spvload.verify("-absent.spv", static=True)
    assert not report and "-absent.spv: it cannot be read" in str(report)
    with pytest.raises(spvload.Error, match="--target nothing"):
        spvload.verify("basic.spv", target="nothing")
