"""Finds, without a build, what would break an installation from packaged crates or from git.

scripts/check-install is the full check.
"""

import json
import os
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
# The path is empty where it is not a literal.
INCLUSION = re.compile(r'(?:\binclude(?:_str|_bytes)?!\s*\(|#\[path\s*=)\s*(?:"([^"]*)")?')


def output(*command: str) -> str:
    """Keeps quiet unless it fails, as Cargo warns of each package that it names no home page."""
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(done.stderr)
    return done.stdout


def faults(package: dict[str, Any], tracked: set[Path]) -> Iterator[str]:
    manifest = Path(package["manifest_path"])
    listing = output("cargo", "package", "--list", "--locked", "--allow-dirty", f"--manifest-path={manifest}")
    packaged = {manifest.parent / name for name in listing.splitlines()}
    for field in ("description", "license", "readme"):
        if not package[field]:
            yield f"has no {field}; set it in Cargo.toml"
    for name in ("LICENSE", "NOTICE"):
        if manifest.parent / name not in packaged:
            yield f"has no {name}; link to the one at the top"
    for dependency in package["dependencies"]:
        if dependency["req"] == "*" and dependency["kind"] != "dev":
            yield f"gives no version of {dependency['name']}"

    for source in sorted(manifest.parent.glob("src/**/*.rs")):
        code, place = source.read_text().partition("#[cfg(test)]\nmod tests {")[0], source.relative_to(ROOT)
        if "CARGO_MANIFEST_DIR" in code:
            yield f"uses CARGO_MANIFEST_DIR in {place}, a folder that an installed binary does not have"
        for name in [source.name, *INCLUSION.findall(code)]:
            path = Path(os.path.normpath(source.parent / name))
            if not name:
                yield f"includes a computed path in {place}, which cannot be checked; write it out"
            elif path not in packaged:
                yield f"needs {name} in {place}, which its package lacks; move that into the crate"
            elif path not in tracked:
                yield f"needs {path.relative_to(ROOT)}, which git does not track"


def main() -> None:
    tracked = {ROOT / name for name in output("git", "ls-files", "-z").split("\0")}
    packages = json.loads(output("cargo", "metadata", "--no-deps", "--format-version=1"))["packages"]
    if found := [f"error: {package['name']} {fault}" for package in packages for fault in faults(package, tracked)]:
        sys.exit("\n".join(found))
    print(f"each of the {len(packages)} packages holds all that it is built from")


if __name__ == "__main__":
    main()
