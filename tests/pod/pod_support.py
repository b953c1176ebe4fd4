"""Starting ranks, finding their processes, and a private network for them."""

import contextlib
import os
import select
import shutil
import signal
import socket
import subprocess
import time
from pathlib import Path

HANG_SECONDS = 300
LOST_HOST = 3
HOST_NAME = socket.gethostname()
# mpirun then leaves the other ranks alone when one ends, as srun does.
NO_KILLING = ["--enable-recovery"]
SUPPRESSIONS = Path(__file__).with_name("mpi_leaks.supp")
ENVIRONMENT = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "ASAN_OPTIONS": "exitcode=99",
    "UBSAN_OPTIONS": "exitcode=99",
    # MPI's libraries have no frame pointers, and the suppressions need whole stacks.
    "LSAN_OPTIONS": f"exitcode=99:suppressions={SUPPRESSIONS}:print_suppressions=0"
    ":fast_unwind_on_malloc=0",
}
# Leaves each rank's process id, messages and exit status in files.
RECORDER = """r=$1/$OMPI_COMM_WORLD_RANK; shift; trap '' TERM
env --default-signal sh -c 'echo $$ >$0.new; mv $0.new $0.pid; exec "$@" 2>$0.err' $r "$@"
s=$?; echo $s >$r.new; mv $r.new $r.status; exit $s"""


def wait_until(condition, process=None):
    deadline = time.monotonic() + HANG_SECONDS
    while not condition():
        assert time.monotonic() < deadline
        assert not process or process.poll() is None or condition(), process.communicate()
        time.sleep(0.005)


class Job:
    """A running mpirun."""

    def __init__(self, process, records):
        self.process, self.records = process, records

    def _read(self, name):
        wait_until((self.records / name).exists)
        return (self.records / name).read_text()

    def send(self, rank, number):
        os.kill(int(self._read(f"{rank}.pid")), number)

    def status(self, rank):
        """Waits for the rank to exit."""
        return int(self._read(f"{rank}.status"))

    def messages(self, rank):
        return self._read(f"{rank}.err")

    def wait_for(self, path):
        wait_until(path.exists, self.process)

    def kill(self):
        for file in self.records.glob("*.pid"):
            if self.process.poll() is None and not file.with_suffix(".status").exists():
                with contextlib.suppress(ProcessLookupError):
                    os.kill(int(file.read_text()), signal.SIGKILL)
        self.process.terminate()
        try:
            self.process.communicate(timeout=10)
        except subprocess.TimeoutExpired:
            self.process.kill()
            self.process.wait()


class Launcher:
    def __init__(self, softpod, folder):
        self.softpod, self.folder, self.jobs = softpod, folder, []

    def _start(self, words, records, cwd=None, prefix=()):
        records.mkdir()
        process = subprocess.Popen(
            [*prefix, "mpirun", *map(str, words)],
            cwd=cwd or self.folder,
            env=os.environ | ENVIRONMENT,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            encoding="utf-8",
        )
        self.jobs.append(Job(process, records))
        return self.jobs[-1]

    def _new_records(self):
        return self.folder / f"job{len(self.jobs)}"

    def __call__(self, ranks, *args, status=0, program=None, flags=(), **options):
        """Runs to the end, checks mpirun's exit status, and returns (stdout, stderr)."""
        words = [*flags, "-np", ranks, program or self.softpod, *args]
        process = self._start(words, self._new_records(), **options).process
        output = process.communicate(timeout=HANG_SECONDS)
        assert process.returncode == status, output[1]
        return output

    def start(self, *commands, flags=(), **options):
        """Starts a rank for each command, which is a list of softpod's arguments."""
        records, words = self._new_records(), [*flags]
        for command in commands:
            words += ["-np", 1, "sh", "-c", RECORDER, "sh", records, self.softpod, *command, ":"]
        return self._start(words[:-1], records, **options)

    def clean_up(self):
        while self.jobs:
            self.jobs.pop().kill()


class Network:
    """Two hosts, `left` and `right`, that can reach nothing but each other.

    mpirun runs on the left and talks to its daemon over one link. MPI's data takes another.
    """

    NETS = ("10.0.1", "10.0.2")

    def __init__(self, folder):
        self.folder, self.holders, self.user = folder, [], []

    def enter(self, host):
        return ["nsenter", f"--target={self.holders[host].pid}", *self.user, "--net", "--uts"]

    def _run(self, host, script):
        command = [*self.enter(host), "sh", "-ec", script]
        subprocess.run(command, check=True, capture_output=True, env=self._environment())

    @staticmethod
    def _environment():
        return os.environ | {"PATH": os.environ["PATH"] + ":/usr/sbin:/sbin"}

    def _hold(self, command, name):
        """Namespaces live as long as a process is in them, and this one ends with its input."""
        holder = subprocess.Popen(
            [*command, "--net", "--uts", "sh", "-ec", f"hostname {name}; echo; exec cat"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
        )
        select.select([holder.stdout], [], [], HANG_SECONDS)
        if not holder.stdout.readline():
            raise subprocess.CalledProcessError(1, command, stderr=holder.communicate()[1])
        self.holders.append(holder)

    def _connect(self):
        as_root = ["--user", "--map-root-user"] if os.geteuid() else []
        self.user = ["--user", "--preserve-credentials"] if as_root else []
        self._hold(["unshare", *as_root], "left")
        self._hold([*self.enter(0), "unshare"], "right")
        for link in ("control", "data"):
            far_end = f"peer name {link} netns {self.holders[1].pid}"
            self._run(0, f"ip link add name {link} type veth {far_end}")
        for host in (0, 1):
            self._run(host, "ip link set dev lo up")
            for link, net in zip(("control", "data"), self.NETS, strict=True):
                self._run(host, f"ip address add {net}.{host + 1}/24 dev {link}")
                self._run(host, f"ip link set dev {link} up")

    def build(self):
        """Returns why it could not, or None."""
        for tool in ("unshare", "nsenter", "ip"):
            if not shutil.which(tool, path=self._environment()["PATH"]):
                return f"{tool} is not installed"
        try:
            self._connect()
        except subprocess.CalledProcessError as error:
            return error.stderr.decode().strip() or "unshare failed"
        agent = self.folder / "agent"
        agent.write_text(
            f'#!/bin/sh\nshift\nexec nsenter -t {self.holders[1].pid} --net --uts sh -c "$*"\n'
        )
        agent.chmod(0o755)
        return None

    def options(self, *more_flags):
        """For a Launcher: one rank on each host."""
        settings = {
            "plm_rsh_agent": self.folder / "agent",
            "oob_tcp_if_include": "control",
            "pml": "ob1",
            "btl": "tcp,self",
            "btl_tcp_if_include": "data",
            "rtc": "^hwloc",  # Daemons that share a kernel can crash sharing its topology.
        }
        flags = ["--host", f"left,{self.NETS[0]}.2", "--bind-to", "none", *more_flags]
        for name, value in settings.items():
            flags += ["--mca", name, value]
        return {"prefix": self.enter(0), "flags": flags}

    def data_bytes(self):
        """Those that the left host has received and sent."""
        lines = Path(f"/proc/{self.holders[0].pid}/net/dev").read_text().splitlines()
        fields = next(line.split(":")[1].split() for line in lines if "data:" in line)
        return int(fields[0]), int(fields[8])

    def cut_data_link(self):
        self._run(0, "ip link set dev data down")

    def clean_up(self):
        for holder in self.holders:
            holder.communicate()
