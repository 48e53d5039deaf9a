"""The official client, unchanged, against real models."""

import asyncio

import numpy as np
import openai
import pytest

from harness import rows
from serving import Server

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
MINILM = "sentence-transformers/all-MiniLM-L6-v2"
QUESTION = [{"role": "user", "content": "What is the capital of France?"}]

pytestmark = pytest.mark.filterwarnings("ignore:deprecated")  # of completions.create


def connect(server, key="sesame", kind=openai.OpenAI):
    # Whatever proxy the environment names, requests stay on this machine.
    transport = (
        openai.DefaultHttpxClient if kind is openai.OpenAI else openai.DefaultAsyncHttpxClient
    )
    return kind(
        base_url=f"{server.url}/v1",
        api_key=key,
        max_retries=0,
        http_client=transport(trust_env=False),
    )


@pytest.fixture(scope="module")
def server():
    rows("pull", SMOL)
    with Server(SMOL, "--api-key", "sesame") as running:
        yield running


def test_completing(server):
    client = connect(server)
    (model,) = client.models.list()
    request = {"model": model.id, "prompt": "def add(a, b):", "logprobs": 2, "stop": "\n\n"}
    answer = client.completions.create(**request)
    (wanted,) = rows("generate", SMOL, request["prompt"], "--max-new-tokens", 16, "--stop", "\n\n")
    assert answer.choices[0].text == wanted["text"]
    assert answer.choices[0].logprobs.token_logprobs == wanted["logprobs"]
    parts = client.completions.create(**request, stream=True)
    assert "".join(part.choices[0].text for part in parts) == wanted["text"]


def test_chatting(server):
    client = connect(server)
    request = {"model": SMOL, "messages": QUESTION, "logprobs": True, "top_logprobs": 2}
    answer = client.chat.completions.create(**request, max_completion_tokens=30)
    type(answer).model_validate(answer.model_dump())
    assert "Paris" in answer.choices[0].message.content
    usage = {"include_usage": True}
    with client.chat.completions.stream(**request, max_tokens=30, stream_options=usage) as stream:
        streamed = stream.get_final_completion()
    assert streamed.choices[0].message.content == answer.choices[0].message.content
    assert streamed.choices[0].logprobs == answer.choices[0].logprobs
    assert streamed.usage == answer.usage


def test_errors_raise_their_own_classes(server):
    with pytest.raises(openai.AuthenticationError):
        connect(server, "wrong").models.list()
    with pytest.raises(openai.NotFoundError):
        connect(server).completions.create(model="other", prompt="a")
    with pytest.raises(openai.BadRequestError) as caught:
        connect(server).completions.create(model=SMOL, prompt="a " * 9000)
    assert (caught.value.code, caught.value.param) == ("context_length_exceeded", "prompt")


@pytest.mark.parametrize("tokens", [6, pytest.param(64, marks=pytest.mark.exhaustive)])
def test_each_of_32_clients_gets_the_commands_bits(server, tokens):
    requests = [
        {
            "messages": [
                {"role": "user", "content": f"Name {number} rivers." + " Go on." * (number % 4)}
            ],
            "seed": number,
            "temperature": number % 3 / 2,
        }
        for number in range(32)
    ]

    async def ask(client, request):
        stream = await client.chat.completions.create(
            model=SMOL, max_tokens=tokens, logprobs=True, stream=True, **request
        )
        parts = [part.choices[0] async for part in stream]
        listed = [token for part in parts if part.logprobs for token in part.logprobs.content]
        return "".join(part.delta.content or "" for part in parts), [t.logprob for t in listed]

    async def ask_all():
        async with connect(server, kind=openai.AsyncOpenAI) as client:
            return await asyncio.gather(*(ask(client, request) for request in requests))

    alone = ["--batch-size", 1, "--no-prefix-reuse", "--max-new-tokens", tokens]
    wanted = rows("generate", SMOL, *alone, stdin=requests)
    assert asyncio.run(ask_all()) == [(row["text"], row["logprobs"]) for row in wanted]


def test_embedding():
    texts = ["The kettle is on.", "Größe 雪", "pear " * 300]
    wanted = np.array([row["embedding"] for row in rows("embed", MINILM, *texts)], np.float32)
    with Server(MINILM) as server:
        for options in ({}, {"encoding_format": "float"}):  # the client's default is base64
            answer = connect(server).embeddings.create(model=MINILM, input=texts, **options)
            assert (np.array([row.embedding for row in answer.data], np.float32) == wanted).all()
            assert answer.data[2].truncated
