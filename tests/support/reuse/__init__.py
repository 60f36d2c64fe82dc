"""Spare the runs of one test host the work that Ansible repeats in each: packing modules, and compiling their source.

    python -m tests.support.reuse COMMAND

Both results depend on the source alone. tests/demo, tests/install and the benchmarks run without this.
"""
