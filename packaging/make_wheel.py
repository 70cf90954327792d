"""Packs a staged installation as a wheel, which pip unpacks into the prefix of an environment."""

import base64
import hashlib
import platform
import sys
import zipfile
from collections.abc import Iterator
from pathlib import Path


def list_files(prefix: Path) -> Iterator[tuple[str, bytes, int]]:
    """Yields the path, contents and mode of each file. A wheel cannot hold symbolic links."""
    for path in sorted(prefix.rglob("*")):
        name = str(path.relative_to(prefix))
        if path.is_dir():
            continue
        if not path.is_symlink():
            yield name, path.read_bytes(), path.stat().st_mode
        elif path.parent.name == "bin":
            script = f'#!/bin/sh\nexec "$(dirname "$0")/{path.readlink()}" "$@"\n'
            yield name, script.encode(), 0o100755
        elif path.suffix == ".so":  # for the linker; mpiexec resolves the loader's other names
            yield name, f"INPUT({path.readlink()})\n".encode(), 0o100644


def main() -> None:
    prefix, output_directory, version = sys.argv[1:]
    glibc_version = platform.libc_ver()[1].replace(".", "_")
    tag = f"py3-none-manylinux_{glibc_version}_{platform.machine()}"
    stem = f"dunlin-{version}"
    metadata = {
        "METADATA": f"Metadata-Version: 2.1\nName: dunlin\nVersion: {version}\n"
        "Summary: An MPI-5.0 library\n",
        "WHEEL": f"Wheel-Version: 1.0\nGenerator: dunlin\nRoot-Is-Purelib: false\nTag: {tag}\n",
    }
    files = [
        (f"{stem}.data/data/{name}", data, mode) for name, data, mode in list_files(Path(prefix))
    ]
    files += [
        (f"{stem}.dist-info/{name}", text.encode(), 0o100644) for name, text in metadata.items()
    ]
    record_name = f"{stem}.dist-info/RECORD"
    record = f"{record_name},,\n"
    with zipfile.ZipFile(Path(output_directory) / f"{stem}-{tag}.whl", "w") as wheel:
        for name, data, mode in files:
            entry = zipfile.ZipInfo(name)
            entry.external_attr = mode << 16
            wheel.writestr(entry, data, zipfile.ZIP_DEFLATED)
            digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip("=")
            record += f"{name},sha256={digest},{len(data)}\n"
        wheel.writestr(record_name, record)


main()
