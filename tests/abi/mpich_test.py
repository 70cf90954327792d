"""Dunlin against Debian's MPICH: its headers, and programs that were built with them."""

import re
import shutil
import unittest
from pathlib import Path

from harness import (
    BUILD,
    MPIEXEC,
    SOURCE,
    TEST_DIRECTORY,
    CommandTestCase,
    needs_fortran,
    read_fortran_parameters,
)

MPICH = BUILD / "tests/mpich"
CONDA_PYTHON = BUILD / "tests/conda/bin/python"
EXPECTED_OUTPUT = "100 messages on Dunlin\n"
# MPICH 4.0 implements an older standard, and lacks some optional types.
CHANGED_SINCE_MPICH_4 = {"MPI_VERSION", "MPI_INTEGER16"}


def find_mpich_directory(file: str) -> Path:
    return next(MPICH.rglob(file)).parent


def read_constant_names(header: Path) -> set[str]:
    return set(re.findall(r"\bMPIX?_[A-Z0-9_]+\b", header.read_text(errors="replace")))


class Headers(CommandTestCase):
    def test_constants_and_layouts(self) -> None:
        dunlin = BUILD / "include"
        mpich = find_mpich_directory("mpio.h")
        defined = set(
            re.findall(r"(?:#define| ) (MPIX?_[A-Z0-9_]+) [(\d=]", (dunlin / "mpi.h").read_text())
        )
        common = defined & (
            read_constant_names(mpich / "mpi.h") | read_constant_names(mpich / "mpio.h")
        )
        values = sorted(
            name for name in common - CHANGED_SINCE_MPICH_4 if not name.endswith("DUP_FN")
        )
        self.assertGreater(len(values), 300)
        types = (
            "Aint Offset Count Fint Comm Datatype File Request Status F08_status T_enum T_cb_safety"
        )
        values += [f"sizeof(MPI_{name})" for name in types.split()]
        fields = ("count_lo", "count_hi_and_cancelled", "MPI_SOURCE", "MPI_TAG", "MPI_ERROR")
        values += [
            f"offsetof(MPI_{name}, {field})"
            for name in ("Status", "F08_status")
            for field in fields
        ]
        self.assertEqual(self.print_values(values, dunlin), self.print_values(values, mpich))

    def test_fortran_constants(self) -> None:
        dunlin = read_fortran_parameters(BUILD / "include/mpif.h")
        mpich = read_fortran_parameters(find_mpich_directory("mpif.h") / "mpif.h")
        # MPICH 4.0 counted a terminator in these, and later versions do not.
        corrected = {
            "MPI_MAX_ERROR_STRING",
            "MPI_MAX_LIBRARY_VERSION_STRING",
            "MPI_MAX_PROCESSOR_NAME",
        }
        common = (dunlin.keys() & mpich.keys()) - CHANGED_SINCE_MPICH_4 - corrected
        self.assertGreater(len(common), 240)
        self.assertEqual(
            {name: dunlin[name] for name in common}, {name: mpich[name] for name in common}
        )

    def test_header_suits_old_c_and_cxx(self) -> None:
        call = "int f(MPI_Request* r) { return MPI_Waitall(2, r, MPI_STATUSES_IGNORE); }"
        self.write_file("user.c", f"#include <mpi.h>\n{call}\n")
        for wrapper, standard in ("mpicc", "c89"), ("mpicc_abi", "c89"), ("mpicxx", "c++98"):
            self.check_output(
                BUILD / "bin" / wrapper,
                f"-std={standard}",
                "-O2",
                "-Wall",
                "-Wextra",
                "-Werror",
                "-c",
                "user.c",
            )


class Prebuilt(CommandTestCase):
    def build_program(self, compiler: str, source: Path, *flags: str) -> None:
        self.check_output(
            compiler,
            source,
            f"-I{find_mpich_directory('mpio.h')}",
            f"-L{find_mpich_directory('libmpich.so.12')}",
            "-Wl,--allow-shlib-undefined",
            *flags,
            "-l:libmpich.so.12",
            "-o",
            "program",
        )

    def test_runs_by_library_path_alone(self) -> None:
        self.build_program("cc", TEST_DIRECTORY / "ping_pong.c")
        output = self.check_output(
            MPIEXEC, "-n", "2", "./program", LD_LIBRARY_PATH=BUILD / "lib", DUNLIN_REDIRECT="0"
        )
        self.assertEqual(output, EXPECTED_OUTPUT)

    def test_mpiexec_overrides_an_rpath_also_behind_a_script(self) -> None:
        self.build_program(
            "cc",
            TEST_DIRECTORY / "ping_pong.c",
            f"-Wl,--disable-new-dtags,-rpath,{find_mpich_directory('libmpich.so.12')}",
            "-Wl,--no-as-needed",
            "-l:libmpichcxx.so.12",
        )
        self.assertEqual(self.check_output(MPIEXEC, "-n", "2", "./program"), EXPECTED_OUTPUT)
        self.assertEqual(
            self.check_output(MPIEXEC, "-n", "2", "sh", "-c", "./program"), EXPECTED_OUTPUT
        )

    def test_a_program_built_for_dunlin_is_not_audited(self) -> None:
        self.write_file(
            "audit.c",
            "#include <mpi.h>\n#include <stdlib.h>\n"
            'int main(void) { return MPI_Wtick() > 0 && getenv("LD_AUDIT"); }\n',
        )
        self.check_output(BUILD / "bin/mpicc", "audit.c", "-o", "program")
        self.check_output(MPIEXEC, "-n", "1", "./program")

    @needs_fortran
    def test_fortran_programs_run(self) -> None:
        for source in "legacy.f", "module.f90", "modern.F90":
            self.build_program(
                "gfortran",
                SOURCE / "tests/fortran" / source,
                f"-I{find_mpich_directory('mpi_f08.mod')}",
                "-fallow-argument-mismatch",
                "-l:libmpichfort.so.12",
            )
            self.assertEqual(self.check_output(MPIEXEC, "-n", "2", "./program"), "passed\n")

    @needs_fortran
    def test_fortran_library_has_mpichs_bindings(self) -> None:
        mpich = self.read_symbols(
            find_mpich_directory("libmpichfort.so.12") / "libmpichfort.so.12", "--defined-only"
        )
        dunlin = self.read_symbols(BUILD / "lib/libmpifort.so.12", "--defined-only")
        missing = {name for name in mpich - dunlin if re.fullmatch(r"p?mpir?_\w*[^_]_", name)}
        # MPICH 4.0 has three functions that no standard has.
        self.assertEqual({name for name in missing if "_delete_error_" not in name}, set())

    @unittest.skipUnless(CONDA_PYTHON.exists(), "no micromamba to fetch mpi4py with")
    def test_a_python_program_reports_its_own_source_line(self) -> None:
        script = self.write_file(
            "hang.py",
            "from mpi4py import MPI\ndef wait():\n  MPI.COMM_WORLD.recv(source=0)\nwait()\n",
        )
        result = self.run_command(MPIEXEC, "-n", "1", "--timeout", "20", CONDA_PYTHON, script)
        self.assertIn("at wait (hang.py:3)", result.stderr)

    @unittest.skipUnless(CONDA_PYTHON.exists(), "no micromamba to fetch mpi4py with")
    def test_mpi4py_from_conda_forge_runs(self) -> None:
        self.assertEqual(
            self.check_output(
                MPIEXEC, "-n", "2", CONDA_PYTHON, TEST_DIRECTORY / "mpi4py_program.py"
            ),
            "passed\n",
        )

    @unittest.skipUnless(shutil.which("gdb"), "no gdb")
    def test_gdb_runs_a_rank(self) -> None:
        self.build_program("cc", TEST_DIRECTORY / "ping_pong.c")
        output = self.check_output(
            MPIEXEC,
            "-n",
            "2",
            "gdb",
            "-batch",
            "-ex",
            "tbreak MPI_Finalize",
            "-ex",
            "run",
            "-ex",
            "backtrace",
            "-ex",
            "continue",
            "./program",
        )
        self.assertIn(EXPECTED_OUTPUT, output)
        self.assertEqual(output.count("exited normally"), 2, output)

    @unittest.skipUnless(shutil.which("valgrind"), "no Valgrind")
    def test_valgrind_finds_nothing(self) -> None:
        self.check_output(BUILD / "bin/mpicc", TEST_DIRECTORY / "ping_pong.c", "-o", "program")
        output = self.check_output(
            MPIEXEC, "-n", "2", "valgrind", "-q", "--error-exitcode=1", "./program"
        )
        self.assertEqual(output, EXPECTED_OUTPUT)

    @unittest.skipUnless(CONDA_PYTHON.exists(), "no micromamba to fetch mpi4py with")
    def test_a_program_that_keeps_mpich_is_stopped(self) -> None:
        for wrapper in ("-genv", "DUNLIN_REDIRECT", "0"), ("env", "-u", "LD_AUDIT"):
            result = self.run_command(
                MPIEXEC, "-n", "2", *wrapper, CONDA_PYTHON, "-c", "from mpi4py import MPI"
            )
            self.assertEqual(result.returncode, 1, result.stderr)
            self.assertIn("has loaded another MPI library", result.stderr)
