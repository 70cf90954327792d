"""Writes what only Open MPI's ABI has: the objects whose addresses are its predefined handles."""

from entry_points import GENERATED_NOTICE
from table import Table

ABI = "openmpi"
# An executable with a copy relocation reserves exactly this much for an object.
OBJECT_BYTES = {
    "MPI_Comm": 512,
    "MPI_Datatype": 512,
    "MPI_Errhandler": 1024,
    "MPI_File": 1536,
    "MPI_Group": 256,
    "MPI_Info": 256,
    "MPI_Message": 256,
    "MPI_Op": 2048,
    "MPI_Request": 256,
    "MPI_Session": 512,
    "MPI_Win": 512,
}


def get_symbols(table: Table) -> dict[str, dict[int, str]]:
    """The symbols by handle type and Fortran value."""
    return {
        section.c_type: {
            int(c.get_number(ABI)): c.get_symbol(ABI) for c in section.get_constants(ABI)
        }
        for section in table.constants
        if section.c_type in OBJECT_BYTES
    }


def generate_objects(table: Table) -> str:
    return GENERATED_NOTICE + "".join(
        f"DUNLIN_OBJECT({symbol}, {OBJECT_BYTES[c_type]});\n"
        for c_type, symbols in get_symbols(table).items()
        for symbol in symbols.values()
    )


def generate_fortran_values(table: Table) -> str:
    text = GENERATED_NOTICE
    for c_type, symbols in get_symbols(table).items():
        addresses = (
            f"&{symbols[value]}" if value in symbols else "nullptr"
            for value in range(max(symbols) + 1)
        )
        text += f"template <>\ninline constexpr auto objects_by_fortran_value<{c_type}> =\n"
        text += f"    std::to_array<const void*>({{{', '.join(addresses)}}});\n"
    return text
