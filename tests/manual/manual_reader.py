"""Someone who pastes a page's examples, in order, into a checkout that has just been built."""

import contextlib
import json
import os
import re
import signal
import subprocess
import sys
import threading
from pathlib import Path

from manual_pages import ROOT
from pod_support import ENVIRONMENT as MPI_ENVIRONMENT

HANG_SECONDS = 600
DONE = "-- the block is done --"
NOTEBOOK = f"""
import json, sys
names = {{}}
for line in sys.stdin:
    exec(json.loads(line), names)
    print("{DONE}", flush=True)
"""
SERVE = re.compile(r"(?m)^((?:build/)?softpod serve [^#\n]*)(?:#.*)?\n\Z")


class Reader(contextlib.ExitStack):
    """The page's shell blocks share their variables, and its Python blocks one interpreter."""

    def __init__(self, build, folder):
        super().__init__()
        self.checkout, self.variables = folder / "checkout", folder / "variables"
        self.checkout.mkdir()
        for name in ("examples", "include", "python", "src"):
            (self.checkout / name).symlink_to(ROOT / name)
        (self.checkout / "build").symlink_to(build)
        self.variables.touch()
        self.environment = os.environ | MPI_ENVIRONMENT | {
            "PATH": f"{build}:{Path(sys.executable).parent}:{os.environ['PATH']}",
            "PYTHONPATH": str(ROOT / "python"),
            "SOFTPOD_LIBRARY_DIR": str(build),
            "OMPI_MCA_btl": "self,vader",
            "OMPI_MCA_oob_tcp_if_include": "lo",
            "no_proxy": "localhost",
        }  # fmt: skip
        self.ports = {}  # From the page's to the real ones.
        self.python = None

    def _start(self, *command):
        process = subprocess.Popen(
            command,
            cwd=self.checkout,
            env=self.environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            start_new_session=True,
        )

        def kill():
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)

        watchdog = threading.Timer(HANG_SECONDS, kill)
        watchdog.start()
        self.enter_context(process)
        self.callback(kill)
        self.callback(watchdog.cancel)
        return process

    def _start_shell(self, code):
        keep = f"set -ae; . '{self.variables}'; trap \"export -p >'{self.variables}'\" EXIT\n"
        return self._start("bash", "-c", keep + code)

    @staticmethod
    def _read_until(process, last_line):
        """Returns (status, output), where the status is 0 if that line came."""
        output = ""
        for line in process.stdout:
            output += line
            if line == f"{last_line}\n":
                return 0, output
        return process.wait() or 1, output

    def _with_real_ports(self, code):
        return re.sub(r"(?<=localhost:)\d+", lambda port: self.ports[port[0]], code)

    def _serve(self, code):
        """The server takes free ports on loopback, and runs until the page ends."""
        server = self._start_shell(SERVE.sub(r"\1 --port=any --rest_api_port=any\n", code))
        status, output = self._read_until(server, "softpod: ready")
        for front, usual in (("gRPC", "8500"), ("REST", "8501")):
            if found := re.search(rf"{front} at 127\.0\.0\.1:(\d+)", output):
                self.ports[usual] = found[1]
                output = output.replace(found[0], f"{front} at 127.0.0.1:{usual}")
        return status, output

    def run_shell(self, code):
        if SERVE.search(code):
            return self._serve(code)
        # On a terminal, curl shows no progress beside an answer.
        process = self._start_shell(self._with_real_ports(code).replace("curl ", "curl -sS "))
        output, _ = process.communicate()
        return process.returncode, output

    def run_python(self, code):
        self.python = self.python or self._start(sys.executable, "-c", NOTEBOOK)
        print(json.dumps(self._with_real_ports(code)), file=self.python.stdin, flush=True)
        status, output = self._read_until(self.python, DONE)
        return status, output.removesuffix(f"{DONE}\n")
