"""What programs in Python rely on. Annotations are left out, since they may become looser."""

import dataclasses
import inspect
from collections.abc import Iterator
from types import ModuleType

# Applications only receive objects of the other classes.
CONSTRUCTED = {"Cancellation", "Model", "Session"}
PROTOCOLS = {"__call__", "__enter__", "__exit__", "__str__"}


def _function_facts(name: str, function: object) -> Iterator[str]:
    yield f"function {name}"
    parameters = [p for p in inspect.signature(function).parameters.values() if p.name != "self"]
    for position, p in enumerate(parameters):
        if p.kind is p.VAR_POSITIONAL:
            yield f"parameter {name}(*): from position {position}"
        else:
            place = "by keyword" if p.kind is p.KEYWORD_ONLY else f"at position {position}"
            default = "required" if p.default is p.empty else f"default {p.default!r}"
            yield f"parameter {name}({p.name}): {place}, {default}"


def _class_facts(name: str, kind: type) -> Iterator[str]:
    yield f"class {name}"
    if issubclass(kind, Exception):
        yield from (f"class {name} derives from {base.__name__}" for base in kind.__mro__[1:-2])
    if dataclasses.is_dataclass(kind):
        yield from (f"attribute {name}.{field.name}" for field in dataclasses.fields(kind))
    if name in CONSTRUCTED:
        yield from _function_facts(name, kind)
    for member, value in vars(kind).items():
        if member.startswith("_") and member not in PROTOCOLS:
            continue
        if inspect.isfunction(value):
            yield from _function_facts(f"{name}.{member}", value)
        else:
            yield f"attribute {name}.{member}" + (f": {value}" if isinstance(value, int) else "")


def package_facts(package: ModuleType) -> list[str]:
    facts = ["attribute __version__"] if "__version__" in dir(package) else []
    for name in package.__all__:
        value = getattr(package, name)
        facts += (_class_facts if inspect.isclass(value) else _function_facts)(name, value)
    return facts
