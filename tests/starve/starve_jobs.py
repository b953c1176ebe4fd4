"""The commands that are starved, and how to read what they write."""

import functools
import json
import re
import subprocess
import tempfile
from dataclasses import replace
from pathlib import Path

from cli_support import events
from sweep import Job, read_folder, write_folder
from verdict import case_names, read_case

DATA = Path(__file__).parents[1] / "data"
CASES = Path(__file__).parents[1] / "conformance/cases"
OLD = b"what was here before"
RANDOM_OPS = rb"Random[A-Z]|Multinomial|TruncatedNormal"
ONE_THREAD = "--threads=1"


def plain_run(softpod, args, files):
    """What the real program prints, or None if it fails, and the files afterwards."""
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary) / "files"
        write_folder(folder, files)
        done = subprocess.run([softpod, *args], cwd=folder, capture_output=True)
        return None if done.returncode else done.stdout, read_folder(folder)


# ---- The conformance cases ----


def case_job(name, *flags):
    args = ["run", *read_case(CASES / name)["args"], ONE_THREAD, "--out={}/out.npz", *flags]
    model = CASES / name / args[1]
    is_random = model.is_file() and bool(re.search(RANDOM_OPS, model.read_bytes()))
    return Job(" ".join([name, *flags]), args, CASES / name, is_random=is_random)


def cases_by_size():
    """A call site is tested in the first case that reaches it, so the cheap ones come first."""

    def size(name):
        return sum(file.stat().st_size for file in (CASES / name).rglob("*"))

    return sorted(case_names(CASES), key=size)


def training_jobs():
    """Each step is one launch, so one that fails must change every variable or none."""

    def job(name, *flags):
        plain = case_job(name, *flags)
        steps = int(plain.args[plain.args.index("--steps") + 1])
        return replace(plain, atomic_runs=plain.args.count("--init") + steps)

    return {
        "replicas": job("replicate/mirrored_variable"),
        "tiles": job("partition/variable_tiles", "--threads=3"),
        "adam": job("sharding/adam_slots"),
        "reference": job("replicate/shared_variable", "--engine=reference"),
    }


def loading_jobs():
    """One for each format."""
    names = ["pbtxt_comments", "checkpoint_partitioned", "saved_model_versions", "npz_compressed"]
    return {name: case_job(f"files/{name}") for name in [*names, "saved_model_pbtxt"]} | {
        "mlir": case_job("mlir/variables")
    }


def reading_jobs():
    names = ["data/tfrecord_gzip", "data/text_lines", "data/round_robin", "pipelines/files"]
    return {name: case_job(name) for name in names}


def only(args, *flags):
    """The model, and those of its flags."""
    pairs = [args[i : i + 2] for i, arg in enumerate(args) if arg in flags]
    return [args[0], *(arg for pair in pairs for arg in pair)]


def tool_jobs(name):
    args = read_case(CASES / name)["args"]
    step = only(args, "--feeds", "--init", "--target", "--fetch", "--cores", "--signature")

    def job(*words, **options):
        return Job(" ".join([name, words[0]]), list(words), CASES / name, **options)

    return {
        "check": job("check", *only(args, "--feeds", "--tags"), "--tpu=v3"),
        "inspect": job("inspect", *only(args, "--tags"), "--html={}/page.html"),
        "convert": job("convert", *only(args, "--tags", "--restore"), "--out={}/out.pb"),
        "export": job("export", *step, "--stablehlo", ONE_THREAD, "--out={}/out.mlir"),
        "diff": job(
            "diff", *step, ONE_THREAD, "--precision=tpu", may_retry=False, failure_status=2
        ),
        "numerics": case_job(name, "--check-numerics", "--explain-sharding", "--dump-ir"),
        "unoptimised": case_job(name, "--disable=all", "--strict"),
    }


# ---- Checkpoints ----


def checkpoint_reader(softpod, restore):
    """A checkpoint means what `restore` prints from it. Data files that it lacks are strays."""

    @functools.cache
    def read(items):
        files = dict(items)
        if index := files.get("model.ckpt.index"):
            shard_count = index[4]  # The header's first field.
            parts = [n for n in files if re.fullmatch(rf".*\.data-\d+-of-{shard_count:05}", n)]
            printed, _ = plain_run(softpod, [*restore, "--restore=model.ckpt"], files)
            files = {name: files[name] for name in files.keys() - parts}
            files["model.ckpt.index"] = printed or b"unreadable"
        return files

    return lambda files: read(frozenset(files.items()))


def saving_job(softpod, model, start, step, restore):
    """Restores a checkpoint, trains, and saves over it twice."""
    run = ["run", model, ONE_THREAD, *step, "--save=model.ckpt"]
    read = checkpoint_reader(softpod, ["run", model, *restore])
    _, before = plain_run(softpod, [*run, *start], {})
    resume = [*run, "--restore=model.ckpt"]
    _, halfway = plain_run(softpod, resume, before)
    assert read(before) != read(halfway)
    args = [*resume, "--steps=2", "--save-every=1"]
    return Job(f"saving {model.name}", args, None, before, read, stages=[read(halfway)])


def saving_jobs(softpod):
    tf1 = ["--init=init"], ["--target=train"], ["--fetch=step", "--fetch=gap"]
    sum_of_x = [], ["--feed=x=[10,20]"], ["--feed=x=[0,0]"]
    epoch = ["--init=init", "--fetch=element"]
    jobs = {
        "named": saving_job(softpod, DATA / "saving/epoch.pb", [], epoch, ["--fetch=sum"]),
        "single": saving_job(softpod, DATA / "saving/single.meta", *tf1),
        "sharded": saving_job(softpod, DATA / "saving/sharded.meta", *tf1),
        "objects": saving_job(softpod, DATA / "saving/counter", *sum_of_x),
    }
    first = replace(jobs["sharded"], name="saving for the first time", before={})
    first.args = ["run", DATA / "saving/sharded.meta", ONE_THREAD, *tf1[0], "--save=model.ckpt"]
    return jobs | {"first": first}


# ---- Other files ----


def read_trace(files):
    """Its times differ, and a profile that lacks memory says that it left slices out."""
    if files.get("trace.json", OLD) == OLD:
        return files
    try:
        return files | {"trace.json": bool(json.loads(files["trace.json"])["traceEvents"])}
    except ValueError:
        return files | {"trace.json": "not JSON"}


def read_logs(files):
    """Each whole event or line gets a name of its own, since a log may stop after any of them."""
    entries = {name: None for name, content in files.items() if content is None}
    for name in files.keys() - entries:
        try:
            logged = [e for _, e in events(files[name])] if "tfevents" in name else None
        except AssertionError:
            logged = ["a torn record"]
        logged = files[name].splitlines(keepends=True) if logged is None else logged
        entries |= {f"{Path(name).parent} entry {i}": entry for i, entry in enumerate(logged)}
    return entries


def without_numbers(text):
    return set(re.findall(rb"^[a-z ]*[a-z]", text, re.MULTILINE))


def output_jobs():
    clean = case_job("files/clean")
    run = clean.args[:-1]

    def job(name, args, before=(), **options):
        return Job(name, args, clean.folder, dict.fromkeys(before, OLD), **options)

    check = ["check", "graph.pb", "--json"]
    export = ["export", *run[1:], "--stablehlo", "--out={}/out.mlir"]
    logging = ["run", DATA / "reports/graph.pb", "--init=open", "--target=step", "--steps=2"]
    return {
        "npz": job("npz", clean.args, ["out.npz"]),
        "npy": job("npy", [*run, "--outdir={}/new/folder"]),
        "printing": job("printing", [*run[:-1], "--threads=3"]),
        "trace": job(
            "trace",
            [*run, "--trace={}/trace.json", "--profile=all"],
            ["trace.json"],
            read_files=read_trace,
        ),
        "steps": job("steps", [*run, "--profile=steps"]),
        "bench": job(
            "bench", ["bench", *run[1:], "--steps=4", "--callers=2"], read_stdout=without_numbers
        ),
        "html": job("html", ["inspect", "graph.pb", "--html={}/page", "--json"], ["page"]),
        "check": job("check", check),
        "export": job("export", export, ["out.mlir"]),
        "logs": Job("logs", [*logging, ONE_THREAD, "--allow-write=."], read_files=read_logs),
    }


def converting_jobs():
    def job(name, model, out, *flags, before=None):
        args = ["convert", DATA / model, f"--out={out}", "--force", *flags]
        return Job(f"convert {name}", args, None, before or {}, is_one_output=out != "out.meta")

    old_model = {"out": None, "out/saved_model.pb": OLD, "out/variables": None}
    estimator = "training/resnet/model.ckpt-0.meta"
    cut = ["--restore", DATA / "training/resnet/model.ckpt-0", "--remove-dropout"]
    return {
        "folder": job("folder", "models/tf2", "out", "--float32", before=old_model),
        "frozen": job("frozen", "serving/half_plus_n/1", "frozen.pb", before={"frozen.pb": OLD}),
        "meta": job("meta", "saving/single.meta", "out.meta", "--init=init"),
        "estimator": job("estimator", estimator, "out", *cut, "--outputs=logits"),
    }
