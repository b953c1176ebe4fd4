"""The command line takes tensorflow_model_server's flags, and explains what it cannot take."""

import os
import re
import shutil
import subprocess

import pytest

from serve_graphs import meta_graph, save, strings
from serve_support import FREE_PORTS, HANG_SECONDS, MODELS, SANITIZER_OPTIONS, wait_until

HALF_PLUS_N = MODELS / "half_plus_n"
USAGE = 2


@pytest.fixture
def attempt(request, tmp_path):
    """Runs a command that ends by itself, and gives its exit status and its output."""

    def run(*flags, program=None):
        program = program or request.config.getoption("--build").resolve() / "softpod"
        done = subprocess.run(
            [program, "serve", *FREE_PORTS, *map(str, flags)], cwd=tmp_path, text=True,
            env=os.environ | SANITIZER_OPTIONS, capture_output=True, timeout=HANG_SECONDS,
        )  # fmt: skip
        return done.returncode, done.stdout + done.stderr

    return run


def answer(server, model):
    return server.predict(model, instances=[0])["predictions"][0]


@pytest.mark.parametrize(
    ("flags", "model", "version"),
    [
        ([f"{HALF_PLUS_N}/"], "half_plus_n", 4),
        ([HALF_PLUS_N / "2"], "half_plus_n/versions/2", 2),
        ([HALF_PLUS_N / "2/..", "--model_name", "n"], "n", 4),
        ([f"--model_base_path={HALF_PLUS_N}"], "default", 4),
        (["--model_name", "n", "--model_base_path", HALF_PLUS_N], "n", 4),
        (["--model_base_path=gs://b/half_plus_n", f"--map-path=gs://b={MODELS}"], "default", 4),
        (["--enable_batching", HALF_PLUS_N, "--enable_model_warmup", "false"], "half_plus_n", 4),
    ],
)
def test_every_way_to_name_a_model(serve, flags, model, version):
    assert answer(serve(*flags), model) == version


def test_a_saved_model_serves_as_version_1_under_its_folders_name(serve, tmp_path):
    shutil.copytree(HALF_PLUS_N / "3", tmp_path / "export")
    assert answer(serve(".", cwd=tmp_path / "export"), "export/versions/1") == 3


def test_a_launch_scripts_other_flags_get_a_line_each(serve):
    server = serve(
        "--tensorflow_intra_op_parallelism", 4, "--per_process_gpu_memory_fraction=0.5",
        "--ssl_config_file=", "--model_config_file=", "--use_alts_credentials=false",
        "--enable_batching=True", "--xla_cpu_compilation_enabled", HALF_PLUS_N,
    )  # fmt: skip
    assert answer(server, "half_plus_n") == 4
    assert re.findall(r"ignoring --(\w+)", server.log) == [
        "tensorflow_intra_op_parallelism",
        "per_process_gpu_memory_fraction",
        "xla_cpu_compilation_enabled",
    ]


@pytest.mark.parametrize(
    ("flags", "status", "complaint"),
    [
        ([], USAGE, "give a MODEL"),
        (["m", "n"], USAGE, "second MODEL"),
        (["m", "--model_base_path=n"], USAGE, "either"),
        (["m", "--model_nmae=n"], USAGE, "did you mean --model_name"),
        (["m", "--ssl_config_file=tls"], USAGE, "no TLS"),
        (["m", "--use_alts_credentials"], USAGE, "credentials"),
        (["m", "--grpc_socket_path", "socket"], USAGE, "only on TCP"),
        (["m", "--port=65536"], USAGE, "up to 65535"),
        (["m", "--port=0", "--rest_api_port=0"], USAGE, "'any'"),
        (["m", "--port=9000", "--rest_api_port=9000"], USAGE, "must differ"),
        (["m", "--enable_batching=maybe"], USAGE, "true or false"),
        (["m", "--batching_parameters_file=b"], USAGE, "needs --enable_batching"),
        (["m", "--precision=half"], USAGE, "float32 or tpu"),
        (["m", "--engine=gpu"], USAGE, "reference"),
        (["m", "--cores=0"], USAGE, "1 or more"),
        (["missing"], 1, "no folder missing"),
        ([HALF_PLUS_N / "1/saved_model.pb"], 1, "is a file"),
        (["gs://bucket/model"], 1, "--map-path gs://bucket=DIR"),
        (["--model_config_file=missing"], 1, "missing"),
        ([HALF_PLUS_N / "1", "--saved_model_tags=gpu"], 1, "'serve,tpu'"),
        ([".", "--file_system_poll_wait_seconds=0"], 1, "holds no version"),
    ],
)
def test_a_mistake_ends_it_with_the_reason(attempt, flags, status, complaint):
    exit_status, output = attempt(*flags)
    assert exit_status == status, output
    assert complaint in output


def test_a_port_in_use_is_refused(serve, attempt):
    port = serve(HALF_PLUS_N).rest_port
    status, output = attempt(HALF_PLUS_N, f"--rest_api_port={port}")
    assert status == 1
    assert str(port) in output


def test_port_0_is_off(request, tmp_path):
    log = tmp_path / "log"
    program = request.config.getoption("--build").resolve() / "softpod"
    command = [program, "serve", "--port=0", "--rest_api_port=any", HALF_PLUS_N]
    with log.open("w") as file, subprocess.Popen(command, stderr=file) as process:
        try:
            wait_until(lambda: "ready" in log.read_text() or process.poll() is not None)
        finally:
            process.terminate()
    assert re.findall(r"(\w+) at 127\.0\.0\.1", log.read_text()) == ["REST"]


def test_without_the_server_it_says_what_to_install(request, attempt, tmp_path):
    alone = shutil.copy(request.config.getoption("--build") / "softpod", tmp_path)
    status, output = attempt("m", program=alone)
    assert status == 1
    assert "libmicrohttpd-dev" in output


@pytest.mark.parametrize(
    ("flags", "chosen"),
    [([], "tpu"), (["--saved_model_tags=serve"], "cpu"), (["--saved_model_tags=tpu,serve"], "tpu")],
)
def test_the_tpu_meta_graph_is_the_default(serve, tmp_path, flags, chosen):
    graphs = [
        meta_graph([strings(name, name)], {name: "DT_STRING"}, tags)
        for name, tags in {"cpu": ["serve"], "tpu": ["serve", "tpu"]}.items()
    ]
    server = serve(save(tmp_path / "m", *graphs), *flags)
    assert server.predict("m", signature_name=chosen, inputs="") == {"outputs": chosen}
    metadata = server.get("/v1/models/m/metadata").json["metadata"]
    assert list(metadata["signature_def"]["signature_def"]) == [chosen]


# ---- Files ----


def listing(*models):
    return f"model_config_list {{ {' '.join(f'config {{ {model} }}' for model in models)} }}"


GOOD = f'name: "m" base_path: "{HALF_PLUS_N}"'


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("", "no model_config_list"),
        (listing(GOOD)[:-1], "line 1"),
        (
            listing(f"{GOOD}\n version_policy {{ all {{}} }}"),
            "line 2, column 2.*model_version_policy",
        ),
        (listing(GOOD, GOOD), "listed twice"),
        (listing('name: "m"'), "model m: it has no base_path"),
        (listing('base_path: "m"'), "config 1 has no name"),
        (listing(f'{GOOD} model_platform: "pytorch"'), "not 'pytorch'"),
        (listing(f"{GOOD} model_version_policy {{ specific {{}} }}"), "lists no version"),
        (listing(f'{GOOD} version_labels {{ key: "a" value: 1 }}'), "--allow_version_labels"),
        (listing(GOOD).encode("utf-16").decode("latin-1"), "UTF-16"),
    ],
    ids=range(10),
)
def test_a_bad_config_ends_it_with_the_reason(attempt, tmp_path, text, complaint):
    (tmp_path / "models.config").write_text(text, "latin-1")
    status, output = attempt("--model_config_file=models.config")
    assert status == 1
    assert re.search(complaint, output), output


def test_a_label_may_name_a_missing_version_if_that_is_allowed(serve, tmp_path):
    (tmp_path / "c").write_text(listing(f'{GOOD} version_labels {{ key: "a" value: 9 }}'))
    server = serve("--model_config_file=c", "--allow_version_labels_for_unavailable_models")
    reply = server.post("/v1/models/m/labels/a:predict", {"instances": [0]})
    assert reply.json == {"error": "Servable not found for request: Specific(m, 9)"}


def test_a_batching_file_from_windows_is_read_and_a_misspelt_one_refused(serve, attempt, tmp_path):
    flags = (MODELS / "rows", "--enable_batching", "--batching_parameters_file=b")
    text = "\ufeff# Pads to 4.\r\nmax_batch_size { value: 4 }\r\nallowed_batch_sizes: 4\r\n"
    (tmp_path / "b").write_bytes(text.encode())
    assert serve(*flags).predict("rows", inputs=[1])["outputs"] == {"y": [2], "rows": [4]}
    (tmp_path / "b").write_bytes(text.replace("sizes", "size").encode())
    status, output = attempt(*flags)
    assert status == 1
    assert "b: line 3" in output


@pytest.mark.parametrize(
    ("config", "pages"),
    [
        ("enable: true", ["/metrics", "/monitoring/prometheus/metrics"]),
        ('enable: true path: "/stats"', ["/stats"]),
        ('enable: false path: "/stats"', []),
    ],
)
def test_the_monitoring_file_moves_or_hides_the_metrics(serve, tmp_path, config, pages):
    (tmp_path / "c").write_text(f"prometheus_config {{ {config} }}")
    server = serve(HALF_PLUS_N, "--monitoring_config_file=c")
    paths = ["/metrics", "/monitoring/prometheus/metrics", "/stats"]
    assert [path for path in paths if server.get(path).status == 200] == pages
