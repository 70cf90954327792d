"""Users' compilers, language standards and C++ runtimes need not be those that built Dunlin."""

import unittest
from pathlib import Path

from harness import BUILD, MPIEXEC, SOURCE, TEST_DIRECTORY, CommandTestCase

DEBIAN_CXX = Path("/usr/bin/g++-12")
GFORTRAN_16 = BUILD / "tests/gfortran/bin/gfortran"
LIBRARIES = ("libmpi.so.12", "libmpi_abi.so.1", "libmpifort.so.12")
needs_debian_compiler = unittest.skipUnless(DEBIAN_CXX.exists(), "no g++-12")


class Toolchains(CommandTestCase):
    def test_headers_are_valid_in_old_standards(self) -> None:
        self.write_file("user.c", "#include <mpi.h>\nint main(void) { return MPI_Init(0, 0); }\n")
        flags = ("-pedantic-errors", "-Wall", "-Wextra", "-Werror", "-fsyntax-only")
        for headers in "include", "include/mpi_abi":
            for language, standard in ("c", "c99"), ("c", "c23"), ("c++", "c++11"):
                options = ("-x", language, f"-std={standard}", f"-I{BUILD / headers}")
                self.check_output("cc", *flags, *options, "user.c")

    def test_the_wrapper_prefers_dunlin_to_a_library_in_the_users_directories(self) -> None:
        self.write_file("mpi.h", "#error another MPI\n")
        self.write_file("libmpi.so", "another MPI\n")
        self.write_file("user.c", "#include <mpi.h>\nint main(void) { return MPI_Init(0, 0); }\n")
        self.check_output(BUILD / "bin/mpicc", "-I.", "-L.", "user.c")

    def test_libraries_neither_need_nor_export_a_cxx_runtime(self) -> None:
        for library in filter(Path.exists, (BUILD / "lib" / name for name in LIBRARIES)):
            self.assertNotIn("libstdc++", self.check_output("readelf", "--dynamic", library))
            for kind in "--defined-only", "--undefined-only":
                mangled = {
                    name for name in self.read_symbols(library, kind) if name.startswith("_Z")
                }
                # These weak references of the C++ runtime serve transactional memory.
                self.assertEqual({n for n in mangled if not n.startswith("_ZGTt")}, set(), library)

    @needs_debian_compiler
    def test_program_with_an_older_cxx_runtime(self) -> None:
        source = TEST_DIRECTORY / "throwing_callback.cpp"
        self.check_output(
            BUILD / "bin/mpicxx", "-std=c++20", source, "-o", "user", MPICH_CXX=DEBIAN_CXX
        )
        runtime = self.check_output(DEBIAN_CXX, "-print-file-name=libstdc++.so.6").strip()
        self.check_output(
            MPIEXEC, "-n", "2", "-genv", "LD_PRELOAD", runtime, "./user", "errhandler"
        )

    @needs_debian_compiler
    def test_older_compiler_is_refused_with_the_required_version(self) -> None:
        result = self.run_command("cmake", "-S", SOURCE, "-B", "build", CXX=DEBIAN_CXX)
        self.assertNotEqual(result.returncode, 0)
        self.assertIn(f"Dunlin needs GCC 16 or later; {DEBIAN_CXX} is GNU 12", result.stderr)

    @unittest.skipUnless(
        GFORTRAN_16.exists() and (BUILD / "bin/mpifort").exists(), "no gfortran 16 or no bindings"
    )
    def test_gfortran_16_uses_the_modules(self) -> None:
        tests = SOURCE / "tests/fortran"
        self.check_output(BUILD / "bin/mpicc", "-c", tests / "profiler.c")
        for source in "legacy.f", "module.f90", "modern.F90", "sections.f90":
            arguments = ("-w", "-DDUNLIN", tests / source, "profiler.o", "-o", "user")
            self.check_output(BUILD / "bin/mpifort", *arguments, MPICH_FC=GFORTRAN_16)
            self.check_output(MPIEXEC, "-n", "2", "./user")
