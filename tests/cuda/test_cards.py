"""`loquo devices` and `loquo selftest` on cards that loquo can use, and on those that it can't."""

import pytest

import tiny
from cards import card, is_simulated, need_simulator
from harness import fails, rows, run
from manual import printed, recipe


def test_the_card_is_usable():
    assert "problem" not in card()
    assert f"\ncuda:0  {card()['name']}, " in run("devices").stdout


@pytest.mark.parametrize(("given", "device"), [("auto", "cuda"), ("auto:0", "cuda:0")])
def test_the_self_test_names_the_card(given, device):
    [report] = rows("selftest", "--device", given, "--filter=linear/bias", "--precision=exact")
    assert report["device"] == device
    assert report["kernels"] == [f"cuda-sm{card()['capability'].replace('.', '')}"]
    assert report["passed"] and report["checks"] and not report["refusals"]


def test_the_manuals_recipe(tmp_path):
    script = recipe("A GPU", "sh")
    if is_simulated():
        script = script.replace("HuggingFaceTB/SmolLM2-135M-Instruct", str(tiny.MODELS / "llama"))
    assert card()["name"] in printed(script, "sh", tmp_path)


def test_a_card_is_described():
    need_simulator()
    settings = {"CAPABILITY": 8.9, "DRIVER": 14.2, "MEMORY": 5000, "PROCESSORS": 7}
    _, found = rows("devices", env={f"LOQUO_SIM_{name}": v for name, v in settings.items()})
    assert found == {
        "device": "cuda:0",
        "name": "Simulated sm_89",
        "cores": 7,
        "memory": 5000,
        "capability": "8.9",
        "driver": "14.2",
    }


@pytest.mark.parametrize(
    ("setting", "value", "saying"),
    [
        ("DEVICES", 0, "the NVIDIA driver finds no GPU"),
        ("DRIVER", 11.8, "the NVIDIA driver is too old: it supports CUDA 11.8"),
        ("CAPABILITY", 7.5, "has compute capability 7.5, and loquo needs 8.0"),
    ],
)
def test_an_unusable_card_gets_its_reason(setting, value, saying):
    need_simulator()
    _, found = rows("devices", env={f"LOQUO_SIM_{setting}": value})
    assert saying in found["problem"]
    fails("selftest", "--device", "cuda", env={f"LOQUO_SIM_{setting}": value}, saying=saying)
