"""Cancellations, deadlines, hang-ups, bad requests, swaps and a drain, all at once."""

import http.client
import json
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np
import pytest

from serve_grpc import Client, predict_request, to_array
from serve_support import HANG_SECONDS, MODELS, add_version

ENDLESS = 2**31 - 1
# The input, its type, and the answer to a value that must succeed.
MODEL_FACTS = {
    "slow": ("steps", np.int32, lambda steps: steps),
    "lookup": ("index", np.int32, lambda index: 10 * index),
    "batched": ("x", np.float32, lambda x: x / 2 + 2),
}


def request(model, value):
    name, dtype, _ = MODEL_FACTS[model]
    return predict_request(model, {name: np.array([value], dtype)})


def ask_over_grpc(server, client, rng, model, value):
    reply = client.prediction.Predict(request(model, value), HANG_SECONDS)
    assert to_array(reply.outputs["y"]).tolist() == [MODEL_FACTS[model][2](value)]


def ask_over_rest(server, client, rng, model, value):
    reply = server.post(f"/v1/models/{model}:predict", {"inputs": [value]})
    assert reply.status == 200, reply.body
    outputs = reply.json["outputs"]
    assert (outputs["y"] if model == "batched" else outputs) == [MODEL_FACTS[model][2](value)]


def give_up(server, client, rng, model, value):
    value = ENDLESS if model == "slow" else value
    call = client.prediction.Predict.future(request(model, value), rng.uniform(0.001, 0.02))
    time.sleep(rng.uniform(0, 0.02))
    call.cancel()


def hang_up(server, client, rng, model, value):
    body = json.dumps({"inputs": [ENDLESS if model == "slow" else value]})
    connection = server.connect()
    try:
        connection.request("POST", f"/v1/models/{model}:predict", body)
        time.sleep(rng.uniform(0, 0.02))
    finally:
        connection.close()


def ask_wrongly(server, client, rng, model, value):
    assert server.post("/v1/models/lookup:predict", {"inputs": [10 + value]}).status == 400


def churn(server, seed, draining):
    """Goes on until the server has stopped listening. Returns the actions that it completed."""
    rng, done = random.Random(seed), set()
    with Client(server.grpc_port) as client:
        while True:
            action = rng.choice([ask_over_grpc, ask_over_rest, give_up, hang_up, ask_wrongly])
            try:
                action(server, client, rng, rng.choice(list(MODEL_FACTS)), rng.randrange(10))
                done.add(action)
            except (OSError, http.client.HTTPException, grpc.RpcError):
                if draining.is_set():
                    return done
                raise


@pytest.mark.parametrize("flags", [[], ["--enable_batching"]], ids=["alone", "batched"])
def test_patient_callers_get_right_answers_whatever_the_others_do(serve, tmp_path, flags):
    def add_versions(version):
        for model in MODEL_FACTS:
            add_version(tmp_path / model, version, MODELS / model / "1")

    add_versions(1)
    entries = (f'config {{ name: "{name}" base_path: "{name}" }}' for name in MODEL_FACTS)
    (tmp_path / "models.config").write_text(f"model_config_list {{ {' '.join(entries)} }}")
    server = serve("--model_config_file=models.config", *flags)
    draining = threading.Event()
    with ThreadPoolExecutor(16) as threads:
        callers = [threads.submit(churn, server, seed, draining) for seed in range(16)]
        try:
            add_versions(2)
            # A version is unloaded only when every call that held it has ended.
            for model in MODEL_FACTS:
                server.wait_for_version(model, 1, "END")
        finally:
            draining.set()
            server.stop()
    assert len(set().union(*(caller.result() for caller in callers))) == 5
