"""What programs in C rely on: the headers' declarations and layouts, and the library's exports."""

import re
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

# These change, or mean nothing to an application.
UNRECORDED_MACROS = re.compile(r"SP_VERSION|SP_API|SP_MUST_USE")


def without_names(declaration: str) -> str:
    """ "int (*f)(char *text)" gives "int (*)(char *)". A parameter's name may change."""
    text = " ".join(declaration.split()).replace("( ", "(")
    return re.sub(r"(?:(?<=\*)|(?<=\w)(?<!const) )\w+(?=[,)]|$)", "", text)


def _fields(body: str) -> Iterator[tuple[str, str]]:
    """Each field's name and type."""
    for member in filter(None, map(str.strip, body.split(";"))):
        if callback := re.search(r"\(\*(\w+)\)", member):
            yield callback[1], without_names(member)
            continue
        base, declarators = re.fullmatch(r"((?:const )?\w+) (.*)", member, re.DOTALL).groups()
        for declarator in declarators.split(","):
            yield re.search(r"\w+$", declarator)[0], without_names(f"{base} {declarator}")


def _measuring_lines(text: str) -> Iterator[str]:
    """Statements of C that print the facts which only a compiler knows."""
    for name, body in re.findall(r"typedef struct (\w+) \{(.*?)\}", text, re.DOTALL):
        yield f'printf("struct {name}: %zu bytes\\n", sizeof({name}));'
        for field, kind in _fields(body):
            yield (
                f'printf("field {name}.{field}: {kind}, %zu bytes at %zu\\n", '
                f"sizeof((({name} *)0)->{field}), offsetof({name}, {field}));"
            )
    for name, body in re.findall(r"\benum (\w*) ?\{(.*?)\}", text, re.DOTALL):
        for constant in re.findall(r"(?:^|,)\s*(\w+)", body):
            yield f'printf("constant {constant}: {name or "int"} %d\\n", (int){constant});'


def header_facts(include: Path) -> list[str]:
    headers = sorted(include.glob("softpod/*.h"))
    text = re.sub(r"//.*", "", "".join(header.read_text() for header in headers))
    facts = [f"header softpod/{header.name}" for header in headers]
    for name, value in re.findall(r"(?m)^#define (SP_\w+) *(.*?) *$", text):
        if not UNRECORDED_MACROS.fullmatch(name):
            facts.append(f"macro {name}: {value}")
    text = re.sub(r"(?m)^#.*|SP_MUST_USE ", "", text)
    facts += [f"type {name}" for name in re.findall(r"typedef struct (\w+) \1;", text)]
    for kind, start in ("function", "SP_API"), ("function type", "typedef"):
        for result, name, rest in re.findall(start + r"([\w\s*]*?)(\w+)(\(.*?);", text, re.DOTALL):
            facts.append(f"{kind} {name}: {' '.join(result.split())} {without_names(rest)}")

    source = "".join(f"#include <softpod/{header.name}>\n" for header in headers)
    source += "#include <stdio.h>\nint main(void) {\n" + "\n".join(_measuring_lines(text)) + "}"
    with tempfile.TemporaryDirectory() as folder:
        command = ["cc", "-I", include, "-x", "c", "-", "-o", f"{folder}/measure"]
        subprocess.run(command, input=source.encode(), check=True)
        return facts + subprocess.check_output([f"{folder}/measure"], text=True).splitlines()


def library_facts(library: Path) -> list[str]:
    symbols = subprocess.check_output(["nm", "--dynamic", "--defined-only", library], text=True)
    dynamic = subprocess.check_output(["readelf", "--dynamic", library], text=True)
    return [
        *(f"soname {name}" for name in re.findall(r"\(SONAME\).*\[(.*)\]", dynamic)),
        *(f"symbol {name}" for name in re.findall(r" T (sp_\w+)", symbols)),
    ]
