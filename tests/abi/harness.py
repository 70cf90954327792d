"""Support for tests of the build tree, whose path CTest passes in BUILD_TREE."""

import os
import re
import subprocess
import tempfile
import unittest
from pathlib import Path

TEST_DIRECTORY = Path(__file__).resolve().parent
SOURCE = TEST_DIRECTORY.parents[1]
BUILD = Path(os.environ["BUILD_TREE"])
MPIEXEC = BUILD / "bin/mpiexec"
needs_fortran = unittest.skipUnless(
    (BUILD / "lib/libmpifort.so.12").exists(), "built without Fortran"
)


def read_fortran_parameters(header: Path) -> dict[str, str]:
    return dict(re.findall(r"(MPI_\w+) ?= ?(-?\d+)", header.read_text()))


class CommandTestCase(unittest.TestCase):
    """Runs commands in a temporary working directory."""

    def setUp(self) -> None:
        self.directory = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def run_command(
        self, *command: str | Path, **variables: str | Path
    ) -> subprocess.CompletedProcess[str]:
        environment = os.environ | {name: str(value) for name, value in variables.items()}
        return subprocess.run(
            command,
            cwd=self.directory,
            env=environment,
            text=True,
            capture_output=True,
            check=False,
        )

    def check_output(self, *command: str | Path, **variables: str | Path) -> str:
        """Asserts that `command` succeeds, and returns its standard output."""
        result = self.run_command(*command, **variables)
        self.assertEqual(result.returncode, 0, f"{command}\n{result.stdout}{result.stderr}")
        return result.stdout

    def read_symbols(self, binary: Path, nm_filter: str) -> set[str]:
        return set(
            self.check_output("nm", "-D", "--format=just-symbols", nm_filter, binary).split()
        )

    def write_file(self, name: str, text: str) -> str:
        (self.directory / name).write_text(text)
        return name

    def print_values(self, expressions: list[str], headers: Path, *flags: str | Path) -> list[str]:
        """Returns each of `expressions` with its value under the mpi.h in `headers`."""
        lines = "".join(f'printf("{each} %ld\\n", (long)({each}));\n' for each in expressions)
        self.write_file(
            "values.c",
            f"#include <mpi.h>\n#include <stddef.h>\n#include <stdio.h>\nint main(void) {{\n{lines}}}\n",
        )
        self.check_output("cc", f"-I{headers}", "values.c", *flags, "-o", "values")
        return self.check_output("./values").splitlines()
