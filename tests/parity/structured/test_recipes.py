"""The manual's recipes for clients of the server."""

import pytest

from manual import printed, recipe
from serving import Server
from structure import chat_model

GRANITE = "ibm-granite/granite-3.1-1b-a400m-instruct"
SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
CALL = '<tool_call>\n{"name": "weather", "arguments": {"city": "Oslo"}}\n</tool_call>'
RAIN = "The tool says: In Oslo it is raining, at 7 degrees.\n"


def said(heading, model, folder):
    with Server(model, "--served-name", "local") as server:
        return printed(recipe(heading, "python"), "python", folder, server)


def test_the_agent_with_a_model_that_only_ever_calls(tmp_path):
    lines = said("An agent with tools", chat_model(tmp_path, script=[CALL]), tmp_path)
    assert lines == f"{2 * RAIN}The model says: {CALL}\n"


@pytest.mark.exhaustive
def test_the_agent_with_its_own_model(tmp_path):
    lines = said("An agent with tools", GRANITE, tmp_path)
    assert lines.startswith(RAIN) and "7" in lines.rpartition("The model says:")[2]


@pytest.mark.parametrize("model", [SMOL, pytest.param(GRANITE, marks=pytest.mark.exhaustive)])
def test_langchain(model, tmp_path):
    assert said("LangChain", model, tmp_path) == "city='Paris'\n"
