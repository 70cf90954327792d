"""Dunlin against Debian's Open MPI: its headers, and programs that were built with them."""

import re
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

OPEN_MPI = BUILD / "tests/openmpi"
DUNLIN_HEADERS = BUILD / "include/openmpi_abi"
DUNLIN_LIBRARY = BUILD / "lib/openmpi/libmpi.so.40"
LINK_FLAGS = (DUNLIN_LIBRARY, f"-Wl,-rpath,{DUNLIN_LIBRARY.parent}")
EXPECTED_OUTPUT = "100 messages on Dunlin\n"


def find_directory(file: str) -> Path:
    return next(path for path in OPEN_MPI.rglob(file) if path.exists()).parent


class Headers(CommandTestCase):
    maxDiff = None

    def read_macros(self, headers: Path) -> dict[str, str]:
        """The expansion of each of Dunlin's constants that the mpi.h in `headers` has."""
        names = re.findall(r"#define (MPI_[A-Z0-9_]+) ", (DUNLIN_HEADERS / "mpi.h").read_text())
        lines = "".join(f'@"{name}" {name}\n' for name in names)
        source = self.write_file("names.c", f"#include <mpi.h>\n{lines}")
        header, _, text = self.check_output("cc", "-E", "-P", f"-I{headers}", source).partition("@")
        return {
            name: value
            for name, value in re.findall(r'"(\w+)" (.*)', text)
            if "_Static_assert" not in value
            and (value != name or re.search(rf"\b{name}\b", header))
        }

    def test_constants_and_layouts(self) -> None:
        headers = find_directory("mpif-handles.h")
        macros = self.read_macros(headers)
        symbols = {
            name: found[0]
            for name, value in macros.items()
            if (found := re.findall(r"&\(?(\w+)|(OMPI_C_\w+)", value))
        }
        dunlin_macros = self.read_macros(DUNLIN_HEADERS)
        self.assertGreater(len(symbols), 100)
        for name, groups in symbols.items():
            self.assertRegex(dunlin_macros[name], rf"\b{''.join(groups)}\)")

        values = sorted(macros.keys() - symbols.keys())
        self.assertGreater(len(values), 190)
        values += [
            f"sizeof(MPI_{name})" for name in ["Aint", "Offset", "Count", "Fint", "Comm", "Status"]
        ]
        fields = ("MPI_SOURCE", "MPI_TAG", "MPI_ERROR", "_cancelled", "_ucount")
        values += [f"offsetof(MPI_Status, {field})" for field in fields]
        self.assertEqual(
            self.print_values(values, DUNLIN_HEADERS), self.print_values(values, headers)
        )

    def test_fortran_values_of_handles(self) -> None:
        headers = find_directory("mpif-handles.h")
        expected = read_fortran_parameters(headers / "mpif-handles.h")
        types = dict(
            re.findall(
                r"#define (\w+) \(\(MPI_(\w+)\)\(void", (DUNLIN_HEADERS / "mpi.h").read_text()
            )
        )
        calls = {
            f"MPI_{types[name].replace('Datatype', 'Type')}_c2f({name})": value
            for name, value in expected.items()
            if name in types
        }
        self.assertGreater(len(calls), 90)
        self.assertEqual(
            self.print_values(list(calls), DUNLIN_HEADERS, *LINK_FLAGS),
            [f"{call} {value}" for call, value in calls.items()],
        )

    def test_objects_have_the_size_that_copy_relocations_reserve(self) -> None:
        def read_sizes(library: Path) -> dict[str, str]:
            text = self.check_output("nm", "-DS", "--defined-only", library)
            return {name: size for size, name in re.findall(r" (\w+) [BD] (\w+)", text)}

        dunlin = read_sizes(DUNLIN_LIBRARY)
        open_mpi = read_sizes(find_directory("libmpi.so.40") / "libmpi.so.40")
        # Programs define the Fortran sentinels themselves, at a size that Open MPI 4.1's library lacks.
        common = {n for n in dunlin.keys() & open_mpi.keys() if not n.startswith("mpi_fortran_")}
        self.assertGreater(len(common), 100)
        self.assertEqual({n: dunlin[n] for n in common}, {n: open_mpi[n] for n in common})


class Prebuilt(CommandTestCase):
    def build_program(self, compiler: str, source: Path | str, *flags: str) -> None:
        libraries = find_directory("libmpi.so.40")
        self.check_output(
            compiler,
            source,
            f"-I{find_directory('mpif-handles.h')}",
            f"-L{libraries}",
            f"-Wl,--allow-shlib-undefined,--disable-new-dtags,-rpath,{libraries}",
            "-o",
            "program",
            *flags,
            "-l:libmpi.so.40",
        )

    def test_runs_with_and_without_copy_relocations(self) -> None:
        for flags in ("-no-pie", "-fno-pie"), ("-fPIC",):
            self.build_program("cc", TEST_DIRECTORY / "ping_pong.c", *flags)
            self.assertEqual(self.check_output(MPIEXEC, "-n", "2", "./program"), EXPECTED_OUTPUT)

    def test_runs_without_mpiexec_after_the_env_command(self) -> None:
        source = self.write_file(
            "version.c",
            "#include <mpi.h>\n#include <stdio.h>\n"
            "int main(void) { char text[256]; int length; MPI_Init(0, 0);\n"
            "  MPI_Get_library_version(text, &length); puts(text); return MPI_Finalize(); }",
        )
        self.build_program("cc", source)
        command = f'eval "$({BUILD}/bin/dunlin-info env)"'
        output = self.check_output("sh", "-c", f"{command}; {command}; ./program; echo $LD_AUDIT")
        self.assertRegex(output, r"^Dunlin .*Open MPI ABI\)\n[^:]*redirect.so\n$")

    def test_dlopen_of_the_plain_name_gives_the_abi_in_use(self) -> None:
        source = self.write_file(
            "open.c",
            "#include <dlfcn.h>\n"
            'int main(void) { return !dlsym(dlopen("libmpi.so", RTLD_NOW), "ompi_mpi_int"); }',
        )
        self.build_program("cc", source, "-Wl,--no-as-needed")
        self.check_output(MPIEXEC, "./program")
        self.check_output("cc", source, "-o", "program")
        (self.directory / "libmpi.so").touch()
        for sibling, status in ("libmpi.so.12", 1), ("libmpi.so.40", 0):
            (self.directory / sibling).touch()
            result = self.run_command(MPIEXEC, "./program", LD_LIBRARY_PATH=self.directory)
            self.assertEqual(result.returncode, status, result.stderr)

    def test_two_abis_in_one_process_are_both_named(self) -> None:
        self.build_program(
            "cc", TEST_DIRECTORY / "ping_pong.c", "-Wl,--no-as-needed", f"{BUILD}/lib/libmpi.so.12"
        )
        result = self.run_command(MPIEXEC, "./program")
        self.assertEqual(result.returncode, 1)
        self.assertRegex(result.stderr, r"two MPI libraries .*libmpi.so.12 .*libmpi.so.40 ")

    def test_cxx_bindings_of_the_header_work(self) -> None:
        self.build_program("c++", TEST_DIRECTORY / "cxx_operation.cc", "-l:libmpi_cxx.so.40")
        self.check_output(MPIEXEC, "./program")

    @needs_fortran
    def test_fortran_programs_run(self) -> None:
        sources = [
            SOURCE / "tests/fortran" / name for name in ("legacy.f", "module.f90", "modern.F90")
        ]
        for source in *sources, TEST_DIRECTORY / "handle_arrays.f90":
            self.build_program(
                "gfortran",
                source,
                f"-I{find_directory('mpi_f08.mod')}",
                "-fallow-argument-mismatch",
                "-DOPEN_MPI_4",
                str(DUNLIN_LIBRARY.with_name("libmpi_mpifh.so.40")),  # for the calls of MPI-4
                *(
                    f"-l:libmpi_{name}.so.40"
                    for name in ("usempif08", "usempi_ignore_tkr", "mpifh")
                ),
            )
            self.assertEqual(self.check_output(MPIEXEC, "-n", "2", "./program"), "passed\n")

    @needs_fortran
    def test_fortran_library_has_open_mpis_bindings(self) -> None:
        dunlin = self.read_symbols(DUNLIN_LIBRARY.with_name("libmpi_mpifh.so.40"), "--defined-only")
        dunlin |= self.read_symbols(DUNLIN_LIBRARY, "--defined-only")
        for name in "mpifh", "usempif08":
            library = f"libmpi_{name}.so.40"
            missing = (
                self.read_symbols(find_directory(library) / library, "--defined-only") - dunlin
            )
            self.assertEqual(
                {n for n in missing if re.fullmatch(r"mpi_\w*[^_]_|__mpi\w+", n)}, set()
            )
