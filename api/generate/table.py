"""Reads the API table: kinds.toml, constants.txt and the chapters. docs/api-table.md has the syntax."""

import re
import tomllib
from dataclasses import dataclass, field, replace
from pathlib import Path

CORE_ABI = "standard"  # ErrorClass has this ABI's values
FORTRAN_ABI = "mpich"  # mpif.h and the Fortran modules have this ABI
DIRECTIONS = ("out", "inout", "freed", "optional")
FLAGS = {
    "anytime",
    "c_only",
    "collective",
    "fast_path",
    "observed",
    "only",
    "optional_outputs",
    "raises",
    "removed",
    "returns",
    "tool",
}


class TableError(Exception):
    """A syntax error or an undefined name in the table."""


def get_full_name(name: str) -> str:
    """Send is MPI_Send, and X_EQUAL is MPIX_EQUAL."""
    return f"MPI{name}" if name.startswith("X_") else f"MPI_{name}"


@dataclass(frozen=True)
class Kind:
    """An entry of kinds.toml, whose header comment explains the fields."""

    c: list[str]
    enter: str = ""
    leave: str = ""
    raises: str = ""
    non_null: list[int] | None = None
    include: str = ""
    definition: str = ""

    def substitute(self, **values: str) -> "Kind":
        """This kind with each $key replaced by its value."""

        def fill(text: str) -> str:
            return re.sub(r"\$([A-Za-z]+)", lambda match: values.get(match[1], match[0]), text)

        texts = {key: fill(getattr(self, key)) for key in ("enter", "leave", "raises", "include")}
        return Kind(
            [fill(c) for c in self.c], non_null=self.non_null, definition=self.definition, **texts
        )


@dataclass(frozen=True)
class Argument:
    """One parameter of a C function."""

    name: str
    type: str
    role: str  # its Fortran mapping, where the C type does not determine it
    direction: str

    def format_declaration(self) -> str:
        base, bracket, dimensions = self.type.partition("[")
        # gcc warns when a constant such as MPI_STATUSES_IGNORE is passed for an array.
        if bracket and (base == "MPI_Status" or self.role in ("weights", "errcodes")):
            return f"{base}* {self.name}"
        return "..." if base == "..." else f"{base} {self.name}{bracket}{dimensions}"


@dataclass(frozen=True)
class Parameter:
    direction: str
    kind_name: str
    kind: Kind
    bracket: str
    names: list[str]

    def get_arguments(self, large: bool) -> list[Argument]:
        """The C parameters that this one spans."""
        result = []
        for name, slot in zip(self.names, self.kind.c, strict=True):
            widths, _, role = slot.partition(":")
            if c_type := widths.split("|")[-1 if large else 0]:
                result.append(Argument(name, c_type, role, self.direction))
        return result


@dataclass(frozen=True)
class Function:
    name: str
    parameters: list[Parameter]
    flags: dict[str, str]
    statements: str
    large: bool = False

    @property
    def result(self) -> str:
        return self.flags.get("returns", "int")

    @property
    def abis(self) -> list[str]:
        """The ABIs that have this function; empty if all do."""
        return self.flags.get("only", "").split()

    @property
    def alias_target(self) -> str:
        """The function that this one is an older name for, if any."""
        return get_full_name(self.statements[3:]) if self.statements.startswith("as ") else ""

    def get_arguments(self) -> list[Argument]:
        return [
            each for parameter in self.parameters for each in parameter.get_arguments(self.large)
        ]


@dataclass
class Chapter:
    name: str
    includes: list[str] = field(default_factory=list)
    functions: list[Function] = field(default_factory=list)


@dataclass(frozen=True)
class Constant:
    name: str
    values: dict[str, str]  # by ABI
    rest: str

    def get_symbol(self, abi: str) -> str:
        """The symbol whose address is this handle, or "" if the value is a number."""
        return self.values[abi].rpartition(":")[0]

    def get_number(self, abi: str) -> str:
        """The value in Fortran, and in C unless there is a symbol."""
        return self.values[abi].rpartition(":")[2]


@dataclass(frozen=True)
class Section:
    heading: list[str]
    constants: list[Constant]

    @property
    def c_type(self) -> str:
        return self.heading[1] if self.heading[0] == "handle" else self.heading[0]

    def get_constants(self, abi: str) -> list[Constant]:
        return [constant for constant in self.constants if abi in constant.values]


def read_constants(path: Path) -> tuple[dict[str, str], list[Section]]:
    """Returns the header path of each ABI, in column order, and the sections."""
    headers: dict[str, str] = {}
    sections: list[Section] = []
    for line in path.read_text().splitlines():
        if line.startswith("abi "):
            _, abi, header = line.split()
            headers[abi] = header
        elif line.startswith("["):
            sections.append(Section(line.strip("[]").split(), []))
        elif line and not line.startswith("#"):
            name, *columns = line.split(maxsplit=len(headers) + 1)
            if len(columns) < len(headers):
                raise TableError(
                    f"{path.name}, {name}: expected a value for each of {list(headers)}"
                )
            values = {abi: value for abi, value in zip(headers, columns) if value != "-"}
            rest = "".join(columns[len(headers) :])
            sections[-1].constants.append(Constant(get_full_name(name), values, rest))
    return headers, sections


def split_outside_brackets(text: str, separator: str) -> list[str]:
    parts, depth, quoted = [""], 0, False
    for character in text:
        quoted ^= character == '"'
        if quoted:
            parts[-1] += character
        elif character == separator and depth == 0:
            parts.append("")
        else:
            parts[-1] += character
            depth += (character in "([") - (character in ")]")
    return parts


def split_bracket(word: str) -> tuple[str, str]:
    name, _, rest = word.partition("[")
    return name, rest[:-1]


def read_entries(path: Path) -> list[str]:
    """A chapter's entries, each joined with the indented lines that continue it."""
    text = re.sub(r"^\s*#.*$", "", path.read_text(), flags=re.MULTILINE)
    return [" ".join(entry.split()) for entry in re.split(r"\n(?=\S)", text) if entry.strip()]


def generate_conversion_rows(name: str) -> list[str]:
    """The rows that turn a kind of handle into an integer and back."""
    handle = "MPI_Datatype" if name == "Type" else f"MPI_{name}"
    rows = []
    for integer, to_suffix, from_suffix in ("MPI_Fint", "c2f", "f2c"), ("int", "toint", "fromint"):
        rows += [
            f"c_only returns[{integer}] {name}_{to_suffix}(raw[{handle}] handle) return abi::Abi::handle_to_int(handle);",
            f"c_only returns[{handle}] {name}_{from_suffix}(raw[{integer}] number) return abi::Abi::handle_from_int<{handle}>(number);",
        ]
    return rows


class Table:
    def __init__(self, directory: Path) -> None:
        self.headers, self.constants = read_constants(directory / "constants.txt")
        kinds = tomllib.loads((directory / "kinds.toml").read_text())
        self._kinds = {name: Kind(**fields) for name, fields in kinds.items()}
        for heading in (section.heading for section in self.constants):
            if heading[0] == "handle":
                _, c_type, core, header = heading
                name = "type" if core == "Datatype" else core.lower()
                self._derive_kinds("HANDLE", name, C=c_type, T=core, header=header)

        self._parameter_lists: dict[str, str] = {}
        self.chapters: list[Chapter] = []
        rows = []
        for path in sorted(directory.glob("*.api")):
            self.chapters.append(chapter := Chapter(path.stem))
            for entry in read_entries(path):
                if entry.startswith("include "):
                    chapter.includes += entry.split()[1:]
                elif entry.startswith(("enum ", "bits ")):
                    self._add_enumeration(entry)
                elif entry.startswith("convertible "):
                    for name in entry.split()[1:]:
                        rows += [
                            (chapter, self._split_row(row))
                            for row in generate_conversion_rows(name)
                        ]
                else:
                    rows.append((chapter, self._split_row(entry)))
        for chapter, row in rows:
            try:
                chapter.functions += self._expand(row)
            except TableError as error:
                raise TableError(f"{chapter.name}.api, {row.name}: {error}") from None

    def get_functions(self, abi: str) -> list[Function]:
        all_functions = (function for chapter in self.chapters for function in chapter.functions)
        return [function for function in all_functions if not function.abis or abi in function.abis]

    def _derive_kinds(self, pattern: str, name: str, definition: str = "", **values: str) -> None:
        """Makes kinds such as `out comm` from `out HANDLE`, where kinds.toml has none."""
        for key, kind in list(self._kinds.items()):
            if pattern in key:
                derived = replace(kind.substitute(**values), definition=definition)
                self._kinds.setdefault(key.replace(pattern, name), derived)

    def _add_enumeration(self, entry: str) -> None:
        match = re.fullmatch(r"(enum|bits) (\w+)\((\w+)\): (.+)", entry)
        if not match:
            raise TableError(f"expected `enum name(error class): CONSTANT = value, ...`: {entry}")
        pattern, name, error_class, members = match.groups()
        pairs = [member.split(" = ") for member in members.split(", ")]
        items = "".join(
            f'#ifdef {constant}\n    {{{constant}, {core}, "{constant}"}},\n#endif\n'
            if constant.startswith("MPIX_")
            else f'    {{{constant}, {core}, "{constant}"}},\n'
            for constant, core in ((get_full_name(c), core) for c, core in pairs)
        )
        element = f"abi::NamedConstant<std::remove_const_t<decltype({pairs[0][1]})>>"
        definition = f"constexpr {element} {name}_values[] = {{\n{items}}};\n"
        self._derive_kinds(
            pattern.upper(), name, definition, values=f"{name}_values", error=error_class
        )

    def _split_row(self, entry: str) -> Function:
        """Parses a row except its parameters, because `like` may name a row that is not read yet."""
        head, *_ = split_outside_brackets(entry, "(")
        parameters, *_ = split_outside_brackets(entry[len(head) + 1 :], ")")
        *flags, name = split_outside_brackets(head, " ")
        self._parameter_lists[name] = parameters
        statements = entry[len(head) + len(parameters) + 2 :].strip()
        return Function(name, [], dict(map(split_bracket, flags)), statements)

    def _parse_parameters(self, text: str) -> list[Parameter]:
        result = []
        for part in filter(None, map(str.strip, split_outside_brackets(text, ","))):
            words = split_outside_brackets(part, " ")
            if words[0] == "like":
                if words[1] not in self._parameter_lists:
                    raise TableError(f"there is no row {words[1]}")
                result += self._parse_parameters(self._parameter_lists[words[1]])
                continue
            direction = words.pop(0) if words[0] in DIRECTIONS else ""
            kind_name, bracket = split_bracket(words[0])
            kind = self._kinds.get(f"{direction} {kind_name}".strip())
            names = words[1:] or [kind_name.rstrip("?")]
            if not kind:
                raise TableError(f"`{part}` has no kind in kinds.toml")
            if len(names) != len(kind.c):
                raise TableError(f"`{part}` needs {len(kind.c)} names")
            result.append(
                Parameter(direction, kind_name, kind.substitute(args=bracket), bracket, names)
            )
        return result

    def _expand(self, row: Function) -> list[Function]:
        """Returns every C function that `row` defines."""
        if not row.statements:
            raise TableError("the row has no statements; write `;` if it needs none")
        if unknown_flags := row.flags.keys() - FLAGS:
            raise TableError(f"unknown flags {sorted(unknown_flags)}; expected {sorted(FLAGS)}")
        if unknown_abis := set(row.abis) - self.headers.keys():
            raise TableError(f"unknown ABIs {sorted(unknown_abis)}; expected {list(self.headers)}")
        forms = [(row.name, "", "")]
        if "collective" in row.flags:
            forms = [
                (row.name, "", "Blocking form{}"),
                (f"I{row.name.lower()}", "out request", "Nonblocking form{request}"),
                (f"{row.name}_init", "info? info, out request", "Persistent form{info, request}"),
            ]
        functions = []
        for name, extra_parameters, form in forms:
            parameters = self._parse_parameters(
                f"{self._parameter_lists[row.name]}, {extra_parameters}"
            )
            statements = f"const {form}; {row.statements}" if form else row.statements
            functions.append(
                function := Function(get_full_name(name), parameters, row.flags, statements)
            )
            if "removed" not in row.flags and any(
                "|" in slot for parameter in parameters for slot in parameter.kind.c
            ):
                functions.append(replace(function, name=f"{function.name}_c", large=True))
        return functions
