"""The Python package lists and checks devices as the command does."""

import pytest

import loquo
from harness import rows


def test_it_lists_the_commands_devices():
    def lasting(devices):
        return [{**device, "memory": "memory" in device} for device in devices]

    assert lasting(loquo.devices()) == lasting(rows("devices"))


def test_selftest_gives_the_report_of_the_command():
    report = loquo.selftest("cpu", precision="exact", filter="norm/")
    assert report["passed"]
    assert [report] == rows("selftest", "--precision", "exact", "--filter", "norm/")


def test_selftest_refuses_what_it_lacks():
    with pytest.raises(loquo.ArgumentError, match="`filter`"):
        loquo.selftest(filter="nothing")
    with pytest.raises(loquo.UnsupportedError, match="abacus"):
        loquo.selftest("abacus")


def test_it_lists_the_commands_architectures():
    listed = {row["architecture"]: sorted(row["tasks"]) for row in rows("models")}
    assert {name: sorted(tasks) for name, tasks in loquo.architectures().items()} == listed
