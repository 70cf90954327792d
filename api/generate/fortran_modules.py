"""Writes mpif.h and the Fortran modules, which hold interfaces and constants but no bindings' code."""

import re
from pathlib import Path
from string import Template

from entry_points import ERROR_OWNER_KINDS
from fortran_shims import (
    HANDLES,
    get_binding_label,
    get_f08_name,
    get_fortran_functions,
    has_cptr_form,
    has_ierror,
    is_in_f08,
    retains_buffer,
    uses_integer_addresses,
)
from table import FORTRAN_ABI, Argument, Function, Table

INTEGERS = {
    "int": "integer",
    "MPI_Fint": "integer",
    "MPI_Aint": "integer(MPI_ADDRESS_KIND)",
    "MPI_Count": "integer(MPI_COUNT_KIND)",
    "MPI_Offset": "integer(MPI_OFFSET_KIND)",
    "double": "double precision",
}
CACHING = (("comm", "comm"), ("type", "datatype"), ("win", "win"))


def format_constants(table: Table, f08: bool) -> str:
    """Declarations that suit fixed and free form alike."""
    lines = []
    for section in table.constants:
        c_type = section.c_type
        handle = c_type.removeprefix("MPI_") in HANDLES
        if not handle and c_type not in ("int", "errors", "MPI_Offset"):
            continue
        for constant in section.get_constants(FORTRAN_ABI):
            name, value = (
                constant.name,
                (int(constant.values[FORTRAN_ABI], 0) + 2**31) % 2**32 - 2**31,
            )
            if name.startswith(("MPI_T_", "MPI_F_")):
                continue
            # As in MPICH: strings have no terminator, and predefined keys are C's plus one.
            if name.startswith("MPI_MAX_"):
                value -= 1
            elif "Keyval" in section.heading and constant.rest:
                value += 1
            if handle and f08:
                lines.append(f"type({c_type}), parameter :: {name} = {c_type}({value})")
            else:
                lines += [
                    f"{INTEGERS.get(c_type, 'integer')} {name}",
                    f"parameter ({name}={value})",
                ]
    return "\n".join(f"      {line}" for line in lines)


def format_declaration(argument: Argument, function: Function, f08: bool, cptr: bool) -> str:
    name, role = argument.name, argument.role
    base = re.sub(r"const |[*\[\]3]+$", "", argument.type)
    shape = "(3, *)" if "[3]" in argument.type else "(*)" if "[" in argument.type else ""
    intent = ", intent(in)" if "const" in argument.type or base == argument.type else ""
    if role == "choice" or (role == "detached" and not f08):
        if not f08:
            return f"!GCC$ attributes no_arg_check :: {name}\ntype(*) :: {name}(*)"
        is_retained = retains_buffer(function)
        return f"type(*){intent}{', asynchronous' if is_retained else ''} :: {name}(..)"
    if "_function" in base:
        return f"procedure({base}) :: {name}" if f08 else f"external :: {name}"
    if base == "char":
        return f"character(len=*){intent} :: {name}{'(count, *)' if role == 'argvs' else shape}"
    if role in ("pointer", "detached") and (f08 or cptr):
        return f"type(c_ptr) :: {name}"
    if role == "logical":
        return f"logical{intent} :: {name}{shape}"
    if role == "f_status" or (base == "MPI_Status" and not f08):
        return f"integer{intent} :: {name}(MPI_STATUS_SIZE{', *' if shape else ''})"
    if base in ("void", "MPI_Aint"):
        base = "int" if uses_integer_addresses(function) else "MPI_Aint"
    base = base.replace("F08_status", "Status")
    derived = base not in INTEGERS and (f08 or base == "MPI_Status")
    return (
        f"{f'type({base})' if derived else INTEGERS.get(base, 'integer')}{intent} :: {name}{shape}"
    )


def format_interface_body(function: Function, name: str, f08: bool, cptr: bool = False) -> str:
    arguments = [a for a in function.get_arguments() if a.role != "absent" and a.type != "..."]
    names = [argument.name for argument in arguments]
    lines = [
        "import",
        *(format_declaration(argument, function, f08, cptr) for argument in arguments),
    ]
    if has_ierror(function):
        names.append("ierror")
        lines.append("integer, optional, intent(out) :: ierror" if f08 else "integer :: ierror")
    unit = "function" if "returns" in function.flags else "subroutine"
    if unit == "function":
        lines.append(f"{INTEGERS[function.result]} :: {name}")
    is_bound = f08 and retains_buffer(function)
    binding = f' bind(c, name="{get_binding_label(name)}")' if is_bound else ""
    return "\n".join([f"{unit} {name}({', '.join(names)}){binding}", *lines, f"end {unit}"])


def format_interface(generic: str, bodies: list[str]) -> str:
    return "\n".join([f"interface {generic}", *bodies, "end interface"])


def generate_mpi_interfaces(functions: list[Function], prefix: str) -> list[str]:
    result = []
    for function in (each for each in functions if not each.large):
        name = prefix + function.name
        bodies = [format_interface_body(function, name, f08=False)]
        if has_cptr_form(function):
            bodies.append(format_interface_body(function, f"{name}_cptr", f08=False, cptr=True))
        result.append(format_interface(name if len(bodies) > 1 else "", bodies))
    return result


def generate_f08_interfaces(functions: list[Function], prefix: str) -> list[str]:
    def get_int_mask(function: Function) -> list[bool]:
        return [bool(re.search(r"\bint\b", argument.type)) for argument in function.get_arguments()]

    generics: dict[str, list[Function]] = {}
    for function in filter(is_in_f08, functions):
        small = generics.get(function.name.removesuffix("_c")) if function.large else None
        if small and get_int_mask(small[0]) != get_int_mask(function):
            small.append(function)
        elif not small or any(
            "_function" in argument.type for argument in function.get_arguments()
        ):
            generics[function.name] = [
                function
            ]  # procedure arguments do not disambiguate a generic
    return [
        format_interface(
            prefix + generic,
            [format_interface_body(f, prefix + get_f08_name(f), f08=True) for f in members],
        )
        for generic, members in generics.items()
    ]


def generate_fortran_sources(table: Table, templates: Path) -> dict[str, str]:
    def fill_template(template: str, **values: str) -> str:
        return Template((templates / f"{template}.in").read_text()).safe_substitute(values)

    def fill_for_each_handle(template: str) -> str:
        return "".join(fill_template(template, Handle=handle) for handle in HANDLES)

    functions = get_fortran_functions(table, FORTRAN_ABI)
    values = {
        "sizes": fill_template("sizes.h"),
        "constants": format_constants(table, f08=False),
        "f08_constants": format_constants(table, f08=True),
        "handle_types": fill_for_each_handle("handle_type.f90"),
        "handle_comparisons": fill_for_each_handle("handle_comparisons.f90"),
        "caching": "".join(
            fill_template("caching.f90", Kind=kind, Handle=handle) for kind, handle in CACHING
        ),
        "errhandlers": "".join(
            fill_template("errhandler.f90", Handle=owner) for owner in ERROR_OWNER_KINDS
        ),
        "count_callbacks": fill_template("count_callbacks.f90", suffix="", kind="MPI_INTEGER_KIND")
        + fill_template("count_callbacks.f90", suffix="_c", kind="MPI_COUNT_KIND"),
        "variables": fill_template("variables.h"),
        "interfaces": "\n".join(
            generate_mpi_interfaces(functions, "") + generate_mpi_interfaces(functions, "P")
        ),
        "f08_interfaces": "\n".join(
            generate_f08_interfaces(functions, "") + generate_f08_interfaces(functions, "P")
        ),
    }
    open_mpi_values = {
        "handle_types": fill_for_each_handle("openmpi/handle_type.f90"),
        "handle_comparisons": fill_for_each_handle("openmpi/handle_comparisons.f90"),
    }
    return {
        "generated/openmpi_modules.f90": fill_template("openmpi/modules.f90", **open_mpi_values),
        "include/mpif.h": fill_template("mpif.h", **values),
        "generated/modules.f90": fill_template("modules.f90", **values),
    }
