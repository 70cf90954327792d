"""Writes a man page from a program's help text, which comes from its option table."""

import re
import subprocess
import sys
from pathlib import Path


def escape_text(text: str) -> str:
    return "\\&" + text.strip().replace("\\", "\\e").replace("-", "\\-")


def format_page(name: str, help_text: str) -> str:
    # A description that does not fit beside its option is on the next line.
    summary, usage, *lines = re.sub(r"\n {20,}", "  ", help_text).splitlines()
    page = [
        f'.TH {name.upper()} 1 "" Dunlin',
        ".SH NAME",
        f"{name} \\- {summary[0].lower()}{summary[1:].rstrip('.')}",
        ".SH SYNOPSIS",
        escape_text(usage.removeprefix("Usage:")),
    ]
    for line in lines:
        if option := re.fullmatch(r" +(\S.*?) {2,}(\S.*)", line):
            page += [".TP", f"\\fB{escape_text(option[1])}\\fR", escape_text(option[2])]
        elif re.fullmatch(r"\S.*:", line):
            page.append(f".SH {line[:-1].upper()}")
        elif re.fullmatch(r"\w+", line):
            page.append(f".SS {line}")
        elif line.strip() and not line.endswith(":"):
            page += [".PP", escape_text(line)]
    return "\n".join([*page, ".SH SEE ALSO", "The manual in share/dunlin/docs.", ""])


def main() -> None:
    output, program, help_option = sys.argv[1:]
    help_text = subprocess.check_output([program, help_option], text=True)
    Path(output).parent.mkdir(parents=True, exist_ok=True)
    Path(output).write_text(format_page(Path(program).name, help_text))


main()
