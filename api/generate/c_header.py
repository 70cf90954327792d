"""Writes mpi.h."""

from pathlib import Path
from string import Template

from table import Function, Section, Table


def format_prototype(function: Function, prefix: str = "") -> str:
    arguments = ", ".join(argument.format_declaration() for argument in function.get_arguments())
    return f"{function.result} {prefix}{function.name}({arguments or 'void'})"


def format_definitions(section: Section, abi: str) -> str:
    first, *rest = section.heading
    values = {constant.name: constant.values[abi] for constant in section.get_constants(abi)}
    if first == "enum":
        members = ",\n".join(f"  {name} = {value}" for name, value in values.items())
        return f"typedef enum {rest[0]} {{\n{members}\n}} {rest[0]};\n"
    c_type = section.c_type
    lines = []
    for constant in section.get_constants(abi):
        name, value = constant.name, constant.values[abi]
        if symbol := constant.get_symbol(abi):
            lines.append(f"extern struct ompi_predefined_t {symbol};\n")
            lines.append(f"#define {name} (({c_type})(void*)&{symbol})\n")
        elif c_type not in ("int", "errors"):
            lines.append(f"#define {name} (({c_type}){value})\n")
        else:
            lines.append(
                f"#define {name} ({value})\n" if "-" in value else f"#define {name} {value}\n"
            )
    return "".join(lines)


def generate_c_header(table: Table, abi: str, templates: Path) -> str:
    return Template((templates / "common/mpi.h.in").read_text()).substitute(
        types=(templates / f"{abi}/types.h.in").read_text(),
        constants="\n".join(format_definitions(section, abi) for section in table.constants),
        functions="\n".join(
            f"{format_prototype(function, prefix)};"
            for prefix in ("", "P")
            for function in table.get_functions(abi)
        ),
    )
