import threading

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from threadpoolctl import threadpool_limits

from dictlearn_cli.compute import parallel
from dictlearn_cli.compute.parallel import (
    map_in_order,
    run_all,
    run_in_slices,
    single_threaded_blas,
)


def blas_threads():
    return {pool["num_threads"] for pool in parallel._native_pools().info()}


def test_the_blas_limit_lasts_until_the_last_holder_leaves():
    with threadpool_limits(2):
        if (before := blas_threads()) <= {1}:
            pytest.skip("this BLAS has no threads to limit")
        first, second = single_threaded_blas(), single_threaded_blas()
        first.__enter__()
        second.__enter__()
        first.__exit__(None, None, None)
        assert blas_threads() == {1}
        second.__exit__(None, None, None)
        assert blas_threads() == before


def test_results_come_in_order_and_items_are_not_read_far_ahead():
    items = iter(range(100))
    results = map_in_order(lambda item: 2 * item, items, threads=2)
    assert [next(results) for _ in range(3)] == [0, 2, 4]
    results.close()
    assert next(items) < 10


@settings(derandomize=True, deadline=None, database=None)
@given(st.integers(0, 3000), st.integers(1, 4), st.integers(1, 70))
def test_slices_cover_each_row_once(length, threads, shortest):
    slices = []
    run_in_slices(slices.append, length, threads, shortest)
    assert sorted(row for s in slices for row in range(s.start, s.stop)) == list(range(length))


def test_threads_work_at_once_and_an_error_in_another_reaches_the_caller():
    both = threading.Barrier(2, timeout=30)
    caller = threading.current_thread()

    def work(_):
        both.wait()
        if threading.current_thread() is not caller:
            raise KeyError("elsewhere")

    with pytest.raises(KeyError, match="elsewhere"):
        run_all(work, range(2), threads=2)


def test_calls_may_nest():
    done = np.zeros((4, 4), bool)
    run_all(lambda i: run_all(lambda j: done[i].put(j, True), range(4), 2), range(4), 2)
    assert done.all()
