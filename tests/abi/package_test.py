"""Build systems find an installation that was moved, and the packages hold one that works."""

import os
import shutil
import sys
import unittest
from pathlib import Path

from harness import BUILD, TEST_DIRECTORY, CommandTestCase, needs_fortran

PING_PONG = TEST_DIRECTORY / "ping_pong.c"


class Installation(CommandTestCase):
    def check_runs(self, prefix: Path, program: str) -> None:
        self.assertEqual(
            self.check_output(prefix / "bin/mpiexec", "-n", "2", program),
            "100 messages on Dunlin\n",
        )
        self.assertIn(str(prefix), self.check_output("ldd", program))


class BuildSystems(Installation):
    def setUp(self) -> None:
        super().setUp()
        self.check_output("cmake", "--install", BUILD, "--prefix", "installed")
        self.prefix = (self.directory / "installed").rename(self.directory / "moved")
        self.path = f"{self.prefix}/bin:{os.environ['PATH']}"

    def test_wrappers(self) -> None:
        for wrapper in "mpicc", "mpicxx", "mpicc_abi", "mpicxx_abi":
            self.check_output(self.prefix / "bin" / wrapper, PING_PONG, "-o", "program")
            self.check_runs(self.prefix, "./program")
        mpicc = self.prefix / "bin/mpicc"
        self.assertEqual(
            self.check_output(mpicc, "-show", "-c", "x.c", MPICH_CC="tcc"),
            f"tcc -I{self.prefix}/include -c x.c\n",
        )
        self.assertIn("-lmpi", self.check_output(mpicc, "-link-info"))
        self.assertIn("Dunlin", self.check_output(mpicc, "-v"))

    def test_wrappers_answer_open_mpis_queries(self) -> None:
        mpicc = self.prefix / "bin/mpicc"
        for query, expected in (
            ("--showme:incdirs", f"{self.prefix}/include"),
            ("-showme:libdirs", f"{self.prefix}/lib"),
            ("--showme:libs", "mpi"),
            ("-showme:compile", f"-I{self.prefix}/include"),
        ):
            self.assertEqual(self.check_output(mpicc, query), f"{expected}\n")
        self.assertEqual(self.check_output(mpicc, "--showme:command", OMPI_CC="tcc"), "tcc\n")

    def test_wrappers_refuse_to_call_themselves(self) -> None:
        result = self.run_command(
            "mpicc", "-c", PING_PONG, MPICH_CC="mpicxx", MPICH_CXX="mpicc", PATH=self.path
        )
        self.assertEqual(result.returncode, 2)
        self.assertIn("calls mpicc again", result.stderr)

    @needs_fortran
    def test_fortran_flags_stay_out_of_queries(self) -> None:
        output = self.check_output(self.prefix / "bin/mpifort", "-showme:compile")
        self.assertEqual(output, f"-I{self.prefix}/include\n")

    def test_man_pages_list_the_options(self) -> None:
        for program, option in (
            ("mpiexec", "configfile"),
            ("dunlin-info", "topology"),
            ("mpicc", "showme:libs"),
        ):
            page = (self.prefix / f"share/man/man1/{program}.1").read_text()
            self.assertRegex(page, rf"\.TP\n.*\\-{option}\b")

    def test_cmake(self) -> None:
        targets = {"found": "MPI::MPI_C", "package": "Dunlin::mpi", "standard": "Dunlin::mpi_abi"}
        lines = [
            "cmake_minimum_required(VERSION 3.20)",
            "project(user C)",
            "find_package(MPI 5.0 REQUIRED)",
            "find_package(Dunlin 0.1 REQUIRED)",
        ]
        for name, library in targets.items():
            lines += [
                f"add_executable({name} {PING_PONG})",
                f"target_link_libraries({name} {library})",
            ]
        self.write_file("CMakeLists.txt", "\n".join(lines))
        self.check_output("cmake", "-B", "build", PATH=self.path)
        self.check_output("cmake", "--build", "build")
        for name in targets:
            self.check_runs(self.prefix, f"build/{name}")

    def test_pkg_config(self) -> None:
        for name in "dunlin", "dunlin-abi":
            flags = self.check_output(
                "pkg-config",
                "--cflags",
                "--libs",
                name,
                PKG_CONFIG_PATH=self.prefix / "lib/pkgconfig",
            )
            self.check_output("cc", PING_PONG, *flags.split(), "-o", "program")
            self.check_runs(self.prefix, "./program")

    @unittest.skipUnless(shutil.which("meson"), "no Meson")
    def test_meson(self) -> None:
        self.write_file(
            "meson.build",
            "project('user', 'c')\n"
            f"executable('program', '{PING_PONG}', dependencies: dependency('mpi', method: 'config-tool'))\n",
        )
        self.check_output("meson", "setup", "build", PATH=self.path)
        self.check_output("meson", "compile", "-C", "build")
        self.check_runs(self.prefix, "build/program")

    @unittest.skipUnless(shutil.which("autoconf"), "no Autoconf")
    def test_autoconf(self) -> None:
        self.write_file(
            "configure.ac",
            "AC_INIT([user], [1])\nAC_PROG_CC([mpicc])\n"
            "AC_CHECK_HEADER([mpi.h], [], [exit 1])\nAC_CHECK_FUNC([MPI_Init], [], [exit 1])\n",
        )
        self.check_output("autoconf")
        self.assertIn(
            "checking for MPI_Init... yes", self.check_output("./configure", PATH=self.path)
        )


class Packages(Installation):
    def test_deb_tarball_and_wheel(self) -> None:
        self.check_output("cpack", "--config", BUILD / "CPackConfig.cmake", "-B", self.directory)
        self.check_output("dpkg", "-x", next(self.directory.glob("*.deb")), "root")
        (self.directory / "unpacked").mkdir()
        self.check_output(
            "tar",
            "-xf",
            next(self.directory.glob("*.tar.gz")),
            "-C",
            "unpacked",
            "--strip-components=1",
        )
        self.check_output(sys.executable, "-m", "venv", "venv")
        self.check_output(
            "venv/bin/pip", "install", "--no-index", next(self.directory.glob("*.whl"))
        )
        for prefix in (self.directory / name for name in ("root/opt/dunlin", "unpacked", "venv")):
            for binary in "lib/libmpi.so.12", "lib/libmpi_abi.so.1", "bin/mpiexec":
                self.assertIn(", stripped", self.check_output("file", "-L", prefix / binary))
            self.check_output(prefix / "bin/mpicc", PING_PONG, "-o", "program")
            self.check_runs(prefix, "./program")
            demo = prefix / "share/dunlin/examples/heat.c"
            self.check_output(prefix / "bin/mpicc", "-O3", demo, "-o", "heat", "-lm")
            self.check_output(prefix / "bin/mpiexec", "-n", "2", "./heat")
