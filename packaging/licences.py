"""Prints the licences of the crates that are linked into a build for a target.

Usage: licences.py TARGET
"""

import json
import subprocess
import sys
from pathlib import Path
from typing import Any

LICENCE_FILES = ("licen", "copying", "notice", "unlicense", "copyright")
APACHE = Path("/usr/share/common-licenses/Apache-2.0")


def cargo(*arguments: str) -> str:
    return subprocess.check_output(["cargo", *arguments, "--locked"], text=True)


def texts_of(crate: dict[str, Any]) -> list[str]:
    files = sorted(Path(crate["manifest_path"]).parent.iterdir())
    found = [file for file in files if file.name.lower().startswith(LICENCE_FILES)]
    texts = [file.read_text(errors="replace") for file in found if file.is_file()]
    return texts or [standard_text(crate)]


def standard_text(crate: dict[str, Any]) -> str:
    """For a crate that names its licence, and ships no text."""
    if "Apache-2.0" in crate["license"]:
        return APACHE.read_text()
    if crate["license"] != "MIT":
        sys.exit(f"{crate['name']} ships no text for {crate['license']}; add one here")
    holders = ", ".join(crate["authors"]) or f"the authors of {crate['name']}"
    ours = Path("LICENSE").read_text()
    return f"Copyright (c) {holders}\n\n{ours[ours.index('Permission is') :]}"


def main(target: str) -> None:
    tree = cargo(
        *["tree", "--workspace", "--edges", "normal,no-proc-macro", "--prefix", "none"],
        f"--target={target}",
    )
    linked = {tuple(line.split()[:2]) for line in tree.splitlines()}
    metadata = cargo("metadata", "--format-version=1", f"--filter-platform={target}")
    users: dict[str, list[str]] = {}
    for crate in json.loads(metadata)["packages"]:
        if crate["source"] and (crate["name"], f"v{crate['version']}") in linked:
            name = f"{crate['name']} {crate['version']} ({crate['license']})"
            for text in texts_of(crate):
                users.setdefault(text.strip(), []).append(name)
    for text, names in users.items():
        print("=" * 80, *names, "", text, "", sep="\n")


if __name__ == "__main__":
    main(sys.argv[1])
