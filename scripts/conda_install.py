"""Installs conda-forge packages into a folder with py-rattler, for machines without micromamba."""

import argparse
import asyncio
from pathlib import Path

import rattler


async def install(packages: list[str], prefix: Path, cache: Path) -> None:
    records = await rattler.solve(
        ["conda-forge"],
        packages,
        gateway=rattler.Gateway(cache_dir=cache / "repodata"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(records, prefix, cache_dir=cache / "packages", show_progress=False)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--prefix", required=True, type=Path)
    parser.add_argument("--cache", required=True, type=Path)
    parser.add_argument("packages", nargs="+")
    args = parser.parse_args()
    asyncio.run(install(args.packages, args.prefix, args.cache))


if __name__ == "__main__":
    main()
