"""Prints the licences of the crates that are linked into a build for a target.

Usage: licences.py TARGET
"""

import json
import subprocess
import sys
from pathlib import Path

LICENCE_FILES = ("licen", "copying", "notice", "unlicense", "copyright")
# For a crate that names this licence, and ships no text.
APACHE = Path("/usr/share/common-licenses/Apache-2.0")


def cargo(*arguments: str) -> str:
    return subprocess.check_output(["cargo", *arguments, "--locked"], text=True)


def texts_of(name: str, licence: str, folder: Path) -> list[str]:
    files = (file for file in sorted(folder.iterdir()) if file.is_file())
    found = [file for file in files if file.name.lower().startswith(LICENCE_FILES)]
    if not found and "Apache-2.0" not in licence:
        sys.exit(f"{name} ships no text for its licence, {licence}; add one here")
    return [file.read_text(errors="replace") for file in found or [APACHE]]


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
            folder = Path(crate["manifest_path"]).parent
            for text in texts_of(name, crate["license"], folder):
                users.setdefault(text.strip(), []).append(name)
    for text, names in users.items():
        print("=" * 80, *names, "", text, "", sep="\n")


if __name__ == "__main__":
    main(sys.argv[1])
