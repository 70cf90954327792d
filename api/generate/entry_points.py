"""Writes the entry points, which serve every ABI, and each ABI's tables."""

import re
from dataclasses import replace

from table import CORE_ABI, Chapter, Constant, Function, Parameter, Table, split_outside_brackets

GENERATED_NOTICE = "// Generated from the API table.\n"
# The kinds of object that have an error handler, in order of precedence.
ERROR_OWNER_KINDS = ("file", "win", "session", "comm")


def expand_placeholders(text: str, parameter: Parameter, function: Function) -> str:
    comms = [each.names[0] for each in function.parameters if each.kind_name == "comm"]
    text = re.sub(r"@(\d)", r'$\1_, "$\1"', text).replace("$comm", "".join(comms[:1]))
    return re.sub(r"\$(\d)", lambda match: parameter.names[int(match[1])], text)


def find_error_owner(function: Function) -> Parameter | None:
    """Returns the parameter whose error handler `function` invokes."""
    inputs = [each for each in function.parameters if each.kind.raises]
    for kind_name in (*ERROR_OWNER_KINDS, "errhandler"):
        for parameter in inputs:
            if parameter.kind_name.rstrip("?") == kind_name:
                return parameter
    return None


def get_raise_expression(function: Function) -> str:
    if "raises" in function.flags:
        return function.flags["raises"]
    if "tool" in function.flags:
        return "abi::get_tool_error_code()"
    parameter = find_error_owner(function)
    return (
        expand_placeholders(parameter.kind.raises, parameter, function)
        if parameter
        else "abi::raise_error()"
    )


def generate_conversions(function: Function) -> tuple[list[str], list[str]]:
    """Returns the conversion statements that run before and after the row's statements."""
    before, after = [], []
    # A valid communicator, window or request implies that MPI is initialized.
    implies_initialized = any(
        each.kind_name.rstrip("?s") in (*ERROR_OWNER_KINDS, "request", "message")
        for each in function.parameters
        if each.direction != "out"
    )
    if not implies_initialized and not {"anytime", "tool", "returns"} & function.flags.keys():
        before.append("abi::check_initialized();")
    # Other parameters depend on the owner, and arrays on their lengths.
    for parameter in sorted(
        function.parameters, key=lambda p: (p is not find_error_owner(function), bool(p.bracket))
    ):
        kind = parameter.kind
        non_null = (
            kind.non_null if kind.non_null is not None else [0] if parameter.direction else []
        )
        if not parameter.get_arguments(function.large):  # only the _c form has it
            placeholder = (
                "MPI_Count $0_unused = 0, *$0_ = &$0_unused;"
                if "out" in parameter.direction
                else "MPI_Count $0_ = 0;"
            )
            before.append(expand_placeholders(placeholder, parameter, function))
        leave = kind.leave
        if "optional_outputs" in function.flags and non_null:
            leave = f"if ($0_) {{ {leave} }}"
        else:
            before += [
                expand_placeholders(f"abi::check_not_null(@{i});", parameter, function)
                for i in non_null
            ]
        before.append(expand_placeholders(kind.enter, parameter, function))
        if (
            parameter is find_error_owner(function)
            and parameter.kind_name == "comm"
            and not parameter.direction
        ):
            before.append(expand_placeholders("current_call.comm = &$0;", parameter, function))
        after.append(expand_placeholders(leave, parameter, function))
    return list(filter(None, before)), list(filter(None, after))


def generate_entry_point(function: Function) -> str:
    name = function.name
    arguments = ", ".join(
        replace(a, name=f"{a.name}_").format_declaration() for a in function.get_arguments()
    )
    before, after = generate_conversions(function)
    if "large_form" in function.statements:
        before.append(f"constexpr bool large_form = {str(function.large).lower()};")
    statements = ";\n   ".join(split_outside_brackets(function.statements, ";")).rstrip()
    body = "\n    ".join([*before, statements, *after])
    if function.alias_target:
        body = f"  return P{function.alias_target}({', '.join(f'{a.name}_' for a in function.get_arguments())});\n"
    elif "returns" in function.flags:
        body = f"  {body}\n"
    else:
        observe = function.flags.get("observed")
        body = (
            f'  const CallScope call("{name}", __builtin_return_address(0));\n'
            f"{f'  if (call.is_observed()) [[unlikely]] {observe};' if observe else ''}\n"
            f"  try {{\n    {body}\n    return MPI_SUCCESS;\n"
            f"  }} catch (...) {{\n    return {get_raise_expression(function)};\n  }}\n"
        )
    slow_path, attributes = "", 'gnu::visibility("default")'
    if "fast_path" in function.flags:
        # The slow path is a separate function, so that the fast path saves no registers.
        attributes += ", gnu::flatten, gnu::hot"
        caller = "__builtin_return_address(0)"
        slow_path = f"[[gnu::noinline]] static int checked_{name}({arguments}, const void* caller) "
        slow_path += f"{{\n{body.replace(caller, 'caller')}}}\n"
        names = "".join(f"{argument.name}_, " for argument in function.get_arguments())
        body = (
            f"  if (!call_observer && {function.flags['fast_path']}) [[likely]] return MPI_SUCCESS;\n"
            f"  return checked_{name}({names}{caller});\n"
        )
    text = (
        f'{slow_path}extern "C" [[{attributes}]] '
        f"{function.result} P{name}({arguments}) {{\n{body}}}\n"
        f'extern "C" [[gnu::weak, gnu::alias("P{name}"), gnu::visibility("default")]] '
        f"decltype(P{name}) {name};\n"
    )
    condition = " || ".join(f"defined(DUNLIN_ABI_{abi.upper()})" for abi in function.abis)
    return f"#if {condition}\n{text}#endif\n" if condition else text


def format_includes(headers: list[str]) -> str:
    return "".join(f'#include "{header}"\n' for header in dict.fromkeys(headers) if header)


def generate_entry_points(chapter: Chapter) -> str:
    kinds = [
        parameter.kind
        for function in chapter.functions
        if not function.alias_target
        for parameter in function.parameters
    ]
    headers = [header for kind in kinds for header in kind.include.split()]
    return "\n".join(
        [
            GENERATED_NOTICE
            + format_includes(["abi/common/entry.hpp", *headers, *chapter.includes]),
            "namespace dunlin::api {\n",
            *dict.fromkeys(kind.definition for kind in kinds if kind.definition),
            *map(generate_entry_point, chapter.functions),
            "}  // namespace dunlin::api\n",
        ]
    )


def format_handle(constant: Constant, abi: str) -> str:
    symbol = constant.get_symbol(abi)
    return f"&{symbol}" if symbol else constant.values[abi]


def generate_abi_tables(table: Table, abi: str) -> str:
    headers, text = ["abi/common/error_codes.hpp", "abi/common/handles.hpp"], ""
    for section in table.constants:
        constants = section.get_constants(abi)
        if section.heading[0] == "handle":
            _, _, core, header = section.heading
            pairs = "".join(
                f"    {{{format_handle(c, abi)}, {c.rest}}},\n" for c in constants if c.rest
            )
            headers += [header] if pairs else []
            text += f"template <>\nconstinit const Abi::PredefinedHandles Handles<{core}>::predefined{{\n{pairs}}};\n\n"
        elif section.heading[0] == "errors":
            text += "constexpr ErrorClassInfo class_table[] = {\n"
            for c in constants:
                text += f'    {{ErrorClass{{{c.values[CORE_ABI]}}}, {c.name}, "{c.name}", "{c.rest}"}},\n'
            text += "};\n\nstd::span<const ErrorClassInfo> get_error_classes() { return class_table; }\n\n"
    return f"{GENERATED_NOTICE}{format_includes(headers)}\nnamespace dunlin::abi {{\n\n{text}}}  // namespace dunlin::abi\n"
