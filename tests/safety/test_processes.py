"""Fork, spawn and Dask."""

import pytest

from tests.safety import jobs
from tests.support.processes import run_python

_POOL = """
    import multiprocessing
    import armcore as ac
    from tests.safety import jobs

    expected = jobs.fingerprints(4)
    with multiprocessing.get_context({method!r}).Pool(1) as pool:
        # A hung child ends as a TimeoutError.
        print(pool.apply_async(jobs.fingerprints, [4]).get(120) == expected)
        model, x = jobs.make("model"), jobs.image("model")
        y = pool.apply_async(model, [x]).get(120)
    with ac.num_threads(4):
        print(y.tobytes() == model(x).tobytes())
"""


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_child_of_a_threaded_parent_computes_the_same(method):
    assert run_python(_POOL.format(method=method)).split() == ["True", "True"]


def test_fork_while_another_thread_is_computing():
    code = """
        import os, signal, threading
        import armcore as ac
        from tests.safety import jobs

        ac.set_num_threads(4)
        model, x = jobs.make("model"), jobs.image("model")
        expected, done = model(x).tobytes(), threading.Event()

        def compute():
            while not done.is_set():
                model(x)

        def fork(generations):
            if child := os.fork():
                return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
            signal.alarm(60)
            os._exit(model(x).tobytes() != expected or (generations > 1 and fork(generations - 1)))

        threading.Thread(target=compute).start()
        try:
            print({fork(generations=2) for _ in range(5)})
        finally:
            done.set()
    """
    assert run_python(code) == "{0}"


def test_dask_gets_the_model_once_per_worker_and_gives_the_same_bits():
    pytest.importorskip("distributed")
    code = """
        import os, uuid
        from distributed import Client, LocalCluster
        from tests.safety import jobs

        def infer(model, x):
            # A mark on the object is not pickled, so each copy that arrives gets a new one.
            return model(x), os.getpid(), vars(model).setdefault("mark", uuid.uuid4())

        model, x = jobs.make("model"), jobs.image("model", 32, batch=8)
        options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
        with LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster:
            with Client(cluster) as client:
                client.wait_for_workers(2)
                shared = client.scatter(model, broadcast=True)
                workers = list(client.nthreads())
                futures = [
                    client.submit(infer, shared, x[i : i + 1], workers=[workers[i % 2]])
                    for i in range(8)
                ]
                results, processes, marks = zip(*client.gather(futures))
        print(len(set(processes) - {os.getpid()}), len(set(marks)))
        print(*(jobs.fingerprint(y) for y in results))
    """
    counts, fingerprints = run_python(code).splitlines()
    assert counts == "2 2"
    model, x = jobs.make("model"), jobs.image("model", 32, batch=8)
    assert fingerprints.split() == [jobs.fingerprint(model(x[i : i + 1])) for i in range(8)]
