"""Checks exports against the API table, test coverage of functions, and the include order."""

import re
from collections import defaultdict
from itertools import combinations
from pathlib import Path

from harness import BUILD, SOURCE, CommandTestCase

LIBRARIES = {
    "mpich": "libmpi.so.12",
    "standard": "libmpi_abi.so.1",
    "openmpi": "openmpi/libmpi.so.40",
}
OTHER_SYMBOLS = {
    "mpich": r"MPIR_\w+|MPI_[A-Z0-9_]+",
    "standard": "",
    "openmpi": r"(ompi|OMPI_C_MPI|mpi_fortran)_\w+|_ZN3MPI\w+|MPI_F\w*_IGNORE",
}
SRC = SOURCE / "src"

# The subdirectories of each directory of src, lowest first. A file in one of them may include only
# those before it. Files directly in the parent are exempt: they hold both the types that the
# subdirectories share and the interface that calls them.
SUBDIRECTORY_ORDER = {
    "transport": ["shm", "fabric"],
    "transport/shm": ["segment", "single_copy", "queues"],
    "transport/fabric": ["tcp", "provider", "connection", "messaging", "rdma"],
    "device": ["kernels", "cuda"],
    "engine": ["progress", "request", "matching", "protocol", "async", "fault"],
    "coll": ["mismatch", "shm", "device", "p2p", "intercomm", "hierarchical", "selection"],
    "part": ["shm", "network"],
    "rma": ["window", "sync", "path"],
    "tool": ["source", "report", "deadlock", "mpi_t"],
    "abi": ["encoding", "mpich", "standard", "openmpi", "common", "cxx", "fortran"],
    "abi/fortran": ["mpich", "openmpi"],
}


def read_function_names(abi: str) -> set[str]:
    return set((BUILD / f"generated/{abi}_functions.txt").read_text().split())


def read_includes() -> list[tuple[Path, Path]]:
    """Returns every (file, included header) pair of src, as paths relative to src."""
    return [
        (file.relative_to(SRC), Path(header))
        for file in SRC.glob("*/**/*.[ch]pp")
        for header in re.findall(r'#include "(?!generated/)(.+)"', file.read_text())
    ]


class Structure(CommandTestCase):
    maxDiff = None

    def test_exports_are_the_table_and_the_variables_of_the_abi(self) -> None:
        for abi, library in LIBRARIES.items():
            functions = read_function_names(abi) | {f"P{name}" for name in read_function_names(abi)}
            exported = self.read_symbols(BUILD / "lib" / library, "--defined-only")
            self.assertEqual(functions - exported, set())
            others = {
                name for name in exported - functions if not re.fullmatch(OTHER_SYMBOLS[abi], name)
            }
            self.assertEqual(others, set())

    def test_the_tests_call_every_function(self) -> None:
        called: set[str] = set()
        for program in (BUILD / "tests/bin").iterdir():
            called |= {
                name.removeprefix("P") for name in self.read_symbols(program, "--undefined-only")
            }
        # Only the Fortran library calls these, and the Fortran tests call that.
        uncalled = {
            name
            for name in read_function_names("mpich") - called
            if not name.startswith("MPIX_Fortran_")
        }
        self.assertEqual(uncalled, set())

    def test_a_layer_includes_only_lower_layers(self) -> None:
        core = re.findall(r"set\(layers ([^)]+)\)", (SRC / "CMakeLists.txt").read_text())[0]
        layers = [*core.split(), "api", "abi"]
        for file, header in read_includes():
            self.assertIn(header.parts[0], layers[: layers.index(file.parts[0]) + 1], file)

    def test_every_subdirectory_has_a_position(self) -> None:
        actual = {file.parent.relative_to(SRC) for file in SRC.glob("*/*/**/*.[ch]pp")}
        expected = {
            Path(parent, name) for parent, names in SUBDIRECTORY_ORDER.items() for name in names
        }
        self.assertEqual(actual, expected)

    def test_a_subdirectory_includes_only_lower_subdirectories(self) -> None:
        violations = {
            (str(file), str(header))
            for file, header in read_includes()
            for parent, names in SUBDIRECTORY_ORDER.items()
            for lower, higher in combinations(names, 2)
            if str(file).startswith(f"{parent}/{lower}/")
            and str(header).startswith(f"{parent}/{higher}/")
        }
        self.assertEqual(violations, set())

    def test_only_transport_includes_fabric(self) -> None:
        for file, header in read_includes():
            if header.is_relative_to("transport/fabric"):
                self.assertTrue(file.is_relative_to("transport"), file)

    def test_only_abi_includes_the_mpi_header(self) -> None:
        for file in SRC.rglob("*.[ch]pp"):
            if not file.is_relative_to(SRC / "abi"):
                self.assertNotIn("<mpi.h>", file.read_text(), file)

    def test_common_code_names_no_abi(self) -> None:
        """Whatever differs between ABIs is a member of the traits class."""
        abi_specific = re.compile(
            r"MPI_ABI_VERSION|MPI_internal|count_lo|(Mpich|Standard|OpenMpi)Abi|TaggedHandles|PackedStatus"
            r"|DUNLIN_ABI_(?!TRAITS_HEADER)|abi/(mpich|standard|openmpi)/"
        )
        for file in *SRC.glob("abi/common/*"), *SOURCE.glob("api/*.api"), SOURCE / "api/kinds.toml":
            self.assertIsNone(abi_specific.search(file.read_text()), file)

    def test_no_two_types_share_a_name(self) -> None:
        """The linker would silently merge their inline members."""
        definition = re.compile(
            r"(?:class|struct|enum class) (?:alignas\S+ )?(\w+)(?: final)? [:{]"
        )
        files = defaultdict(set)
        for file in *SOURCE.glob("src/**/*.[ch]pp"), *SOURCE.glob("tools/**/*.[ch]pp"):
            scopes: list[str] = []
            for line in file.read_text().splitlines():
                if opened := re.fullmatch(r"namespace (\S*) ?{", line):
                    scopes.append(opened[1])
                elif line.startswith("}  // namespace"):
                    scopes.pop()
                elif (defined := definition.match(line)) and all(scopes):
                    files["::".join([*scopes, defined[1]])].add(file)
        self.assertIn("dunlin::Comm", files)
        self.assertEqual({name: paths for name, paths in files.items() if len(paths) > 1}, {})
