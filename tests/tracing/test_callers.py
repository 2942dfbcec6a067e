"""A call reaches the right traces, with the user's line, however it was made."""

import asyncio
import concurrent.futures
import functools

import keras
import pandas as pd
import tensorflow as tf

import fedlab as fl
from tests.support.programs import mean_root


def in_own_trace():
    with fl.trace() as own:
        mean_root([4.0])
    return len(own.runs)


def test_a_threads_own_trace_lies_inside_the_enclosing_one():
    with concurrent.futures.ThreadPoolExecutor(2) as pool:
        with fl.trace() as outer:
            assert [job.result() for job in [pool.submit(in_own_trace) for _ in "ab"]] == [1, 1]
            assert asyncio.run(asyncio.to_thread(in_own_trace)) == 1
        assert pool.submit(in_own_trace).result() == 1
    assert [run.round for run in outer.runs] == [1, 2, 3]


def test_the_line_of_a_call_is_never_pythons_or_another_librarys():
    lazy = type("Readings", (list,), {"result": functools.cached_property(mean_root)})([4.0])
    with fl.trace() as trace:
        assert lazy.result == 2
        pd.Series([[4.0]]).apply(mean_root)
        with concurrent.futures.ThreadPoolExecutor(1) as pool:
            pool.submit(mean_root, [4.0]).result()
    assert [run.source and run.source.text for run in trace.runs] == [
        "assert lazy.result == 2",
        "pd.Series([[4.0]]).apply(mean_root)",
        None,
    ]


def test_a_librarys_function_is_cited_where_the_user_handed_it_in():
    root = fl.tf_computation(keras.ops.sqrt, tf.float32)
    with fl.trace() as trace:
        root(-1.0)
    found = trace.first_nonfinite()
    assert found.source.text == "root = fl.tf_computation(keras.ops.sqrt, tf.float32)"
    assert "of keras, line" in repr(found)
