"""Runs a program of tests/starve, whose main.c gives the commands."""

import json
import os
import subprocess
from dataclasses import dataclass, field
from enum import IntEnum
from pathlib import Path

HANG_SECONDS = int(os.environ.get("SOFTPOD_HANG_SECONDS", "120"))
ENVIRONMENT = {
    "ASAN_OPTIONS": "exitcode=99:detect_leaks=0",  # The program counts its own, which is faster.
    "UBSAN_OPTIONS": "exitcode=99",
    "MALLOC_PERTURB_": "165",  # Without ASan, freed and fresh memory at least holds nonsense.
}


class Shortage(IntEnum):
    """As in shortage.h."""

    MEMORY = 0
    THREADS = 1
    DESCRIPTORS = 2
    SPACE = 3
    DISK = 4
    LOOKUPS = 5
    PATIENCE = 6
    NONE = 7


@dataclass(frozen=True)
class Plan:
    """The start of shortage.h's `trial`."""

    shortage: Shortage = Shortage.NONE
    skip: int = 0
    stack: int = 0
    persists: bool = False
    retries: bool = False
    repeated_run: int = 0
    surveys: bool = False


@dataclass
class Outcome:
    status: int
    stdout: bytes
    stderr: str
    failures: int = 0
    retried_run: int = 0
    held: dict[str, int] = field(default_factory=dict)
    calls: list[int] = field(default_factory=list)
    points: list[list[int]] = field(default_factory=list)


class Starved:
    def __init__(self, program: Path):
        self.outputs = [os.memfd_create(name) for name in ("stdout", "stderr")]
        replies, their_end = os.pipe()
        self.process = subprocess.Popen(
            [program, str(their_end)],
            stdin=subprocess.PIPE,
            stdout=self.outputs[0],
            stderr=self.outputs[1],
            pass_fds=[their_end],
            env=os.environ | ENVIRONMENT,
            bufsize=0,
        )
        os.close(their_end)
        self.replies = os.fdopen(replies, "rb")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        with self.process, self.replies:
            self.process.kill()
        for output in self.outputs:
            os.close(output)

    def ask(self, command):
        self.process.stdin.write(os.fsencode(command) + b"\n")
        reply = self.replies.readline()
        assert reply, self.stderr()
        return json.loads(reply)

    def start(self, plan, folder, args):
        for output in self.outputs:
            os.ftruncate(output, 0)
            os.lseek(output, 0, os.SEEK_SET)
        numbers = " ".join(str(int(number)) for number in (*vars(plan).values(), HANG_SECONDS))
        self.ask("\t".join(map(str, (f"start {numbers}", folder, *args))))

    def wait(self):
        return Outcome(**self.ask("wait"), stdout=self.read(0), stderr=self.stderr())

    def read(self, index):
        return os.pread(self.outputs[index], os.fstat(self.outputs[index]).st_size, 0)

    def stderr(self):
        return self.read(1).decode(errors="replace")


def locate(frames):
    """A dictionary from each frame, a file and an offset, to its lines of source."""
    places = {(file, offset): [f"{Path(file).name}+{offset:#x}"] for file, offset in frames}
    for program in {file for file, _ in places if Path(file).name.startswith("starved")}:
        offsets = [hex(offset) for file, offset in places if file == program]
        command = ["addr2line", "--addresses", "--functions", "--inlines", "--pretty-print"]
        listing = subprocess.run(
            [*command, "--basenames", "--exe", program, *offsets], capture_output=True, text=True
        ).stdout
        for entry in f"\n{listing}".split("\n0x")[1:]:
            offset, _, lines = entry.partition(": ")
            places[program, int(offset, 16)] = lines.replace(" (inlined by) ", "").splitlines()
    return places
