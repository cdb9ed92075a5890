"""`python -m bandwatch.stack.conda PREFIX FINAL_PREFIX SPEC...` installs from conda-forge."""

import asyncio
import os
import sys
from pathlib import Path

import rattler


async def install(prefix: Path, final_prefix: str, specs: list[str]) -> None:
    downloads = prefix.with_name("downloads")
    records = await rattler.solve(
        ["conda-forge"],
        specs,
        gateway=rattler.Gateway(cache_dir=downloads),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(
        records, prefix, downloads, show_progress=False, alternative_target_prefix=final_prefix
    )


if __name__ == "__main__":
    asyncio.run(install(Path(sys.argv[1]), sys.argv[2], sys.argv[3:]))
    os._exit(0)  # rattler's threads outlive the interpreter's shutdown
