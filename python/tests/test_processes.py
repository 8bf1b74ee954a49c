"""The GIL, Ctrl-C, forks and the end of the interpreter."""

import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from bucket import Bucket
from conftest import SCENE, ids_of, write_dataset

from candle_multitask import Metrics, Reader

ALL_IDS = ["0", "1", "2", "3", "4", "5"]
# Only something that hangs takes this many seconds.
HANG = 30


@pytest.fixture
def bucket(small):
    with Bucket(small) as server:
        yield server
        server.shutdown()


@pytest.fixture
def ctrl_c_raises():
    """A shell has a command in the background ignore Ctrl-C."""
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, earlier)


def wait_until_no_thread_of_ours_is_left():
    def names():
        for thread in os.listdir("/proc/self/task"):
            try:
                with open(f"/proc/self/task/{thread}/comm") as name:
                    yield name.read().strip()
            except OSError:
                continue

    deadline = time.monotonic() + HANG
    while "multitask" in names():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_s3_is_read_while_python_threads_run(bucket):
    reader = Reader(Bucket.URL, **bucket.options())
    assert reader.statistics()["tasks"]["depth"]["mean"] == [3.5]
    assert reader.check().faults == []
    depths = [batch["depth"][:, 1, 1, 0].tolist() for batch in reader.loader(3)]
    assert depths == [[1, 2, 3], [4, 5, 6]]


@pytest.mark.usefixtures("ctrl_c_raises")
@pytest.mark.parametrize("name", ["open", "statistics", "check", "sample", "loader", "epoch"])
def test_ctrl_c_interrupts_a_call_that_gets_no_answer(bucket, name):
    reader = Reader(Bucket.URL, **bucket.options())
    loader = reader.loader(2)
    calls = {
        "open": lambda: Reader(Bucket.URL, **bucket.options()),
        "statistics": reader.statistics,
        "check": reader.check,
        "sample": lambda: reader[3],
        "loader": reader.loader,
        "epoch": lambda: list(loader),
    }
    is_over = threading.Event()
    first_request = threading.Lock()
    has_given_up = threading.Event()

    def interrupt_and_stall():
        if first_request.acquire(blocking=False):
            os.kill(os.getpid(), signal.SIGINT)
        if not is_over.wait(HANG):
            has_given_up.set()

    bucket.on_request = interrupt_and_stall
    with pytest.raises(KeyboardInterrupt):
        calls[name]()
    assert not has_given_up.is_set()

    is_over.set()
    assert ids_of(loader) == ALL_IDS
    assert reader.statistics()["tasks"]["depth"]["mean"] == [3.5]


@pytest.mark.usefixtures("ctrl_c_raises")
@pytest.mark.skipif(sys.platform != "linux", reason="it looks at /proc")
def test_interrupted_work_does_not_go_on_in_the_background(tmp_path):
    with Bucket(write_dataset(tmp_path, samples=200)) as bucket:
        reader = Reader(Bucket.URL, **bucket.options())
        requests = []
        is_over = threading.Event()
        first_request = threading.Lock()

        def interrupt_and_stall():
            requests.append(None)
            if first_request.acquire(blocking=False):
                os.kill(os.getpid(), signal.SIGINT)
            is_over.wait(HANG)

        bucket.on_request = interrupt_and_stall
        with pytest.raises(KeyboardInterrupt):
            reader.statistics()
        is_over.set()
        wait_until_no_thread_of_ours_is_left()
        # Each of the two threads ends the sample that it has begun.
        assert len(requests) < 20
        bucket.shutdown()


@pytest.mark.skipif(sys.platform != "linux", reason="it looks at /proc")
def test_leaving_a_loop_stops_the_threads_although_the_loader_is_kept():
    loader = Reader(SCENE, split="train").loader(1, prefetch=1)
    for _ in loader:
        break
    wait_until_no_thread_of_ours_is_left()
    assert loader.state_dict()["position"] == 1


def test_threads_that_each_begin_an_iteration_get_an_epoch_each(small):
    loader = Reader(small).loader(6, shuffle=1)
    expected = [ids_of(loader) for _ in range(20)]
    loader.set_epoch(0)
    with ThreadPoolExecutor(4) as threads:
        orders = list(threads.map(lambda _: ids_of(loader), range(20)))
    assert sorted(orders) == sorted(expected)


def test_python_threads_may_share_metrics(small):
    reader = Reader(small)
    metrics = Metrics(reader.task("label"))
    batch = reader.batch([0, 1])
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(lambda _: metrics.add_batch(batch, batch["label"]), range(40)))
    assert metrics.samples == 80


def outcome_of_script(script, *arguments):
    """What a script prints. In a process of its own, no other test has left threads."""
    command = [sys.executable, "-W", "ignore", "-c", script, *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True, timeout=HANG, check=False)
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout.splitlines()


FORK = """
import os, sys
from candle_multitask import Error, Reader

def in_a_fork(*calls):
    if child := os.fork():
        assert os.waitpid(child, 0)[1] == 0
        return
    for call in calls:
        try:
            print(call())
        except Error as error:
            print(error.cause)
    sys.exit()
"""


def test_a_loader_works_in_a_process_that_is_forked_between_epochs(small):
    script = """
reader = Reader(sys.argv[1])
loader = reader.loader(2)
list(loader)
next(iter(loader))
in_a_fork(lambda: len(list(loader)), lambda: reader[1].id)
"""
    assert outcome_of_script(FORK + script, small) == ["3", "1"]


def test_a_fork_during_an_epoch_raises_and_leaves_the_parent_alone(small):
    script = """
loader = Reader(sys.argv[1]).loader(1, prefetch=1)
batches = iter(loader)
batch = next(batches)
in_a_fork(lambda: next(batches), lambda: iter(loader), lambda: batch["depth"][0, 1, 1, 0])
print(len(list(batches)))
"""
    refusal = "this process was forked during an epoch or another call, without their threads"
    assert outcome_of_script(FORK + script, small) == [refusal, refusal, "1.0", "5"]


def test_s3_after_a_fork_raises(bucket):
    script = f"""
reader = Reader({Bucket.URL!r}, **{bucket.options()})
in_a_fork(lambda: reader[0])
"""
    [cause] = outcome_of_script(FORK + script)
    assert "forked after S3 had been used" in cause


def test_the_interpreter_may_end_during_an_epoch(small):
    script = """
import sys, threading
from candle_multitask import Reader

loader = Reader(sys.argv[1]).loader(1, prefetch=1)
batches = iter(loader)
print(next(batches).ids)

def forever():
    while True:
        list(Reader(sys.argv[1]).loader())

threading.Thread(target=forever, daemon=True).start()
list(loader)
"""
    assert outcome_of_script(script, small) == ["['0']"]
