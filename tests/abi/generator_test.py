"""The generator accepts any number of ABIs, and names the row that has an error."""

import re
import shutil
import subprocess
import sys

from harness import SOURCE, CommandTestCase


class Generator(CommandTestCase):
    def setUp(self) -> None:
        super().setUp()
        for path in "api", "src/abi":
            shutil.copytree(SOURCE / path, self.directory / path)

    def run_generator(self) -> subprocess.CompletedProcess[str]:
        return self.run_command(sys.executable, "-B", "api/generate", "output")

    def read_output(self, name: str) -> str:
        return (self.directory / "output" / name).read_text()

    def add_third_abi(self) -> None:
        """Copies the standard ABI's column of constants.txt, except for MPI_PROC_NULL."""
        shutil.copytree(self.directory / "src/abi/standard", self.directory / "src/abi/third")
        text = (self.directory / "api/constants.txt").read_text()
        text = re.sub(r"(?m)^([A-Z0-9]\w* +\S+)( +\S+)", r"\1\2\2", text)
        text = re.sub(r"(?m)^(PROC_NULL +\S+ +\S+) +\S+", r"\1 -2", text)
        text = re.sub(r"(?m)^abi standard.*", r"\g<0>\nabi third include/third/mpi.h", text)
        self.write_file("api/constants.txt", text)

    def test_third_abi_gets_its_own_header_and_tables(self) -> None:
        self.add_third_abi()
        self.write_file("api/extra.api", "only[mpich third] c_only X_Extra()  ;\n")
        result = self.run_generator()
        self.assertEqual(result.returncode, 0, result.stderr)

        header = self.read_output("include/third/mpi.h")
        self.assertIn("#define MPI_PROC_NULL (-2)\n", header)
        self.assertIn("MPIX_Extra", header)
        self.assertNotIn("MPI_Type_lb", header)
        self.assertNotIn("MPIX_Extra", self.read_output("include/mpi_abi/mpi.h"))
        self.assertIn(
            "#if defined(DUNLIN_ABI_MPICH) || defined(DUNLIN_ABI_THIRD)\n",
            self.read_output("generated/extra.cpp"),
        )
        self.assertEqual(
            self.read_output("generated/third_tables.cpp"),
            self.read_output("generated/standard_tables.cpp"),
        )

    def test_invalid_rows_are_reported(self) -> None:
        for row, expected in (
            ("only[third] X_Extra()  ;", "extra.api, X_Extra: unknown ABIs ['third']"),
            ("mpich X_Extra()  ;", "extra.api, X_Extra: unknown flags ['mpich']"),
            ("X_Extra(like Missing)  ;", "extra.api, X_Extra: there is no row Missing"),
        ):
            self.write_file("api/extra.api", row)
            self.assertIn(expected, self.run_generator().stderr)

    def test_missing_column_is_reported(self) -> None:
        self.write_file("api/constants.txt", "abi a a.h\nabi b b.h\n[int]\nVERSION 5\n")
        self.assertIn("VERSION: expected a value for each of", self.run_generator().stderr)
