"""What `import armcore` costs its host."""

from tests.support.processes import run_python


def test_importing_needs_only_numpy_and_leaves_the_process_alone():
    code = """
        import os, signal, sys, threading
        import numpy

        def state():
            return dict(os.environ), signal.getsignal(signal.SIGINT), threading.active_count()

        modules, before = set(sys.modules), state()
        import armcore
        new = {name.partition(".")[0] for name in set(sys.modules) - modules}
        foreign = new - {"armcore", "numpy", *sys.stdlib_module_names}
        print(state() == before, [name for name in foreign if "cython" not in name])
    """
    assert run_python(code) == "True []"


def test_kernel_modules_take_no_top_level_name():
    code = """
        import sys
        from tests.safety import jobs
        jobs.fingerprints(1)
        ours = (name for name, module in sys.modules.items() if module.__name__[:8] == "armcore.")
        print({name.partition(".")[0] for name in ours})
    """
    assert run_python(code) == "{'armcore'}"
