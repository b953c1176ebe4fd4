"""Which differences between the recorded facts and today's would break an application.

A fact is one line, "SUBJECT" or "SUBJECT: DETAILS". A recorded one must stay true.
"""

import re
from collections import defaultdict
from collections.abc import Iterator

# They are passed by value or in arrays.
FIXED_STRUCTS = {"sp_bytes", "sp_tensor_spec", "sp_path_mapping"}

STRUCT = re.compile(r"struct (\w+): (\d+) bytes")
FIELD = re.compile(r"field (\w+)\.(\w+): .*, (\d+) bytes at (\d+)")


def _subject(fact: str) -> str:
    return fact.partition(": ")[0]


def _sizes(facts: list[str]) -> dict[str, int]:
    """A struct that has grown is recorded again, so the last size counts."""
    return {m[1]: int(m[2]) for m in map(STRUCT.fullmatch, facts) if m}


def additions(recorded: list[str], current: list[str]) -> list[str]:
    known = set(recorded)
    return [fact for fact in dict.fromkeys(current) if fact not in known]


def _losses(recorded: list[str], current: list[str]) -> Iterator[str]:
    holding = {*current, *map(_subject, current)}
    by_subject = {_subject(fact): fact for fact in current}
    sizes = _sizes(current)
    for fact in recorded:
        struct = STRUCT.fullmatch(fact)
        if struct and struct[1] not in FIXED_STRUCTS and sizes.get(struct[1], 0) > int(struct[2]):
            continue
        if fact not in holding:
            now = by_subject.get(_subject(fact))
            yield f"changed: {fact}\n     to: {now}" if now else f"removed: {fact}"


def _misplaced_fields(recorded: list[str], current: list[str]) -> Iterator[str]:
    old_sizes, subjects = _sizes(recorded), set(map(_subject, recorded))
    added_bytes = defaultdict(int)
    for field in filter(None, map(FIELD.fullmatch, current)):
        struct, name, size, offset = field[1], field[2], int(field[3]), int(field[4])
        if struct in old_sizes and _subject(field[0]) not in subjects:
            added_bytes[struct] += size
            if offset < old_sizes[struct]:
                yield f"{struct}.{name} must lie beyond the old size, {old_sizes[struct]} bytes"
    for struct, size in _sizes(current).items():
        is_options = f"field {struct}.struct_size" in subjects
        if is_options and size - old_sizes[struct] > added_bytes[struct]:
            yield (
                f"the new fields of {struct} leave padding, which an older library would take for "
                "an option that it lacks; fill it with a reserved field"
            )


def _new_requirements(recorded: list[str], current: list[str]) -> Iterator[str]:
    subjects = set(map(_subject, recorded))
    for fact in current:
        required = re.fullmatch(r"parameter ([\w.]+)\((\w+)\): .*, required", fact)
        if required and f"function {required[1]}" in subjects and _subject(fact) not in subjects:
            yield f"the new parameter '{required[2]}' of {required[1]} needs a default"


def breaks(recorded: list[str], current: list[str]) -> list[str]:
    checks = _losses, _misplaced_fields, _new_requirements
    return [problem for check in checks for problem in check(recorded, current)]
