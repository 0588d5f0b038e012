import threading
import time

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from threadpoolctl import threadpool_info, threadpool_limits

from dictlearn_cli.arrays.chunks import SAMPLES_PER_THREAD
from dictlearn_cli.batch.choice import open_runner
from dictlearn_cli.batch.runner import TASKS_PER_THREAD
from dictlearn_cli.settings.errors import SettingsError


def outcomes(function, items, threads, payload=None, **options):
    with open_runner(threads) as runner:
        return list(runner.map(function, items, payload, **options))


@pytest.mark.parametrize("threads", [1, 3])
def test_results_keep_their_order_and_a_failure_is_its_own(threads):
    found = outcomes(lambda item, top, _: top // item, [1, 2, 0, 3], threads, payload=6)
    assert [(at.item, at.value) for at in found] == [(1, 6), (2, 3), (0, None), (3, 2)]
    assert [at.error is not None for at in found] == [False, False, True, False]


def test_a_wrong_setting_stops_the_run():
    def refuse(*_):
        raise SettingsError("wrong for all")

    with pytest.raises(SettingsError):
        outcomes(refuse, range(9), 2)


def test_small_items_run_side_by_side():
    barrier = threading.Barrier(3, timeout=20)
    found = outcomes(lambda *_: barrier.wait(), range(6), 3)
    assert sorted(at.value for at in found) == [0, 0, 1, 1, 2, 2]


def test_a_lone_or_large_item_gets_every_thread():
    def threads_given(sizes):
        return [at.value for at in outcomes(lambda *call: call[2], sizes, 4, size=int)]

    assert threads_given([10]) == [4]
    assert threads_given([10, 10]) == [2, 2]
    assert threads_given([10, 99 * SAMPLES_PER_THREAD, 10, 10]) == [1, 4, 1, 1]


@given(st.lists(st.integers(0, 5 * SAMPLES_PER_THREAD), max_size=12), st.integers(1, 4))
def test_the_threads_in_use_never_pass_the_cap(sizes, cap):
    in_use = []

    def hold(item, payload, threads):
        in_use.append(threads)
        time.sleep(0.001)
        total = sum(in_use.copy())
        in_use.remove(threads)
        return total

    found = outcomes(hold, sizes, cap, size=int)
    assert [at.item for at in found] == sizes
    assert all(at.value <= cap for at in found)


def test_blas_is_under_the_cap_too():
    def blas_threads(*_):
        np.ones((2, 2)) @ np.ones((2, 2))
        pools = [pool for pool in threadpool_info() if "numpy" in pool["filepath"]]
        return max((pool["num_threads"] for pool in pools), default=None)

    with threadpool_limits(2):  # The environment may have set it to 1 already.
        if blas_threads() != 2:
            pytest.skip("the threads of this BLAS cannot be set")
        assert [at.value for at in outcomes(blas_threads, range(2), 2)] == [1, 1]


def test_work_does_not_run_far_ahead_of_a_slow_item():
    begun, too_far = [], threading.Event()

    def work(item, *_):
        begun.append(item)
        if len(begun) > 2 * TASKS_PER_THREAD + 1:
            too_far.set()
        return item == 0 and too_far.wait(0.2)

    assert not outcomes(work, range(100), 2)[0].value


def test_leaving_early_waits_for_the_items_that_have_begun():
    begun, finished = [], []

    def work(item, *_):
        begun.append(item)
        time.sleep(0.1 if item else 0.02)
        finished.append(item)

    with open_runner(2) as runner:
        next(runner.map(work, range(100)))
    assert len(begun) > 1 and sorted(finished) == sorted(begun)
