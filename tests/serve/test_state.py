"""Calls that update one variable take turns, whichever cores the selector gives them."""

from concurrent.futures import ThreadPoolExecutor

from serve_support import ALONE, wait_until

PATH = "/v1/models/counter:predict"


def test_concurrent_calls_lose_no_update(serve):
    server = serve(ALONE / "counter")
    with ThreadPoolExecutor(8) as pool:
        counts = pool.map(lambda _: server.predict("counter", inputs=100)["outputs"], range(120))
    assert sorted(counts) == list(range(1, 121))


def test_a_call_that_waits_for_its_turn_can_be_cancelled(serve):
    server = serve(ALONE / "counter")

    def start(steps, launches):
        connection = server.connect()
        connection.request("POST", PATH, f'{{"inputs": {steps}}}')
        wait_until(lambda: server.metrics().total("softpod_core_launches_total") == launches)
        return connection

    def is_computing():
        return server.metrics().total("softpod_core_busy_seconds_total") > 0.5

    endless = start(2**31 - 1, launches=1)
    wait_until(is_computing)
    start(0, launches=2).close()
    server.wait_for_log("CANCELLED")
    patient = start(0, launches=3)
    endless.close()
    assert patient.getresponse().read() == b'{"outputs":1.0}'
    patient.close()
