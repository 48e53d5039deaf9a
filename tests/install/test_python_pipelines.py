"""The Python package's models give the command's results, bit for bit."""

import gc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from installed import BERT, GNMT, LLAMA, T5, interrupted

import loquo
import tiny
from harness import rows

TEXTS = ["The kettle is", "使用python编写", "Two dogs play in the snow. " * 3, "a"]
CHAT = [{"role": "user", "content": "Is there tea?"}]
BRIEF = ["--max-new-tokens", 16]


@pytest.fixture(scope="module")
def generator():
    return loquo.pipeline("text-generation", model=LLAMA, max_new_tokens=16)


def same_bits(array, wanted):
    return array.tobytes() == np.array(wanted, np.float32).tobytes()


@pytest.mark.parametrize(
    ("arguments", "options"),
    [
        ({}, []),
        ({"do_sample": True, "top_p": 0.9, "seed": 5}, ["--top-p", 0.9, "--seed", 5]),
        ({"num_beams": 3, "length_penalty": 2}, ["--beams", 3, "--length-penalty", 2]),
        ({"repetition_penalty": 1.5, "stop": "e"}, ["--repetition-penalty", 1.5, "--stop", "e"]),
        ({"eos_token_id": list(range(90))}, ["--eos-token-id", ",".join(map(str, range(90)))]),
    ],
    ids=["greedy", "sampled", "beams", "stop", "end tokens"],
)
def test_generation(arguments, options, generator):
    wanted = rows("generate", LLAMA, *TEXTS, *BRIEF, *options)
    outputs = generator(TEXTS, return_full_text=False, batch_size=2, **arguments)
    assert outputs == [[{"generated_text": row["text"]}] for row in wanted]
    assert generator.generate_length == sum(len(row["ids"]) for row in wanted)
    assert generator.seconds > 0
    assert generator(TEXTS[0], **arguments) == [{"generated_text": TEXTS[0] + wanted[0]["text"]}]
    assert "".join(generator.stream(TEXTS[0], **arguments)) == wanted[0]["text"]


def test_a_conversation_gains_the_answer(generator):
    (wanted,) = rows("generate", LLAMA, *BRIEF, stdin=[{"messages": CHAT}])
    answer = {"role": "assistant", "content": wanted["text"]}
    assert generator(CHAT) == [{"generated_text": [*CHAT, answer]}]


def test_a_long_conversation_loses_its_oldest_turns(generator):
    long = [*[*CHAT, {"role": "assistant", "content": "There is."}] * 20, *CHAT]
    (wanted,) = rows("generate", LLAMA, *BRIEF, "--overflow=truncate", stdin=[{"messages": long}])
    assert "".join(generator.stream(long, truncation=True)) == wanted["text"]
    (result,) = generator.model.run("generate", [long], max_tokens=16, overflow="truncate")
    assert result.truncated and result.ids.tolist() == wanted["ids"]


def test_the_device_reaches_the_library():
    assert loquo.pipeline("text-generation", LLAMA, device="auto:999").model.device == "cpu"
    with pytest.raises(loquo.UnsupportedError, match="device tpu:3"):
        loquo.pipeline("text-generation", LLAMA, device="tpu:3")


def test_an_error_names_the_keyword(generator):
    with pytest.raises(loquo.InputError, match="see `truncation`"):
        generator("9" * 300)
    with pytest.raises(loquo.InputError, match="see `truncation`"):
        list(generator.stream("9" * 300))
    with pytest.raises(loquo.InputError, match="see `overflow`"):
        generator.model.run("generate", ["9" * 300])
    with pytest.raises(loquo.InputError, match="name one with `tokenizer`"):
        loquo.Model(tiny.MODELS / "mistral").run("generate", ["a"])


@pytest.mark.parametrize("task", ["generate", "score"])
def test_the_likeliest_tokens(task, generator):
    (wanted,) = rows(task, LLAMA, TEXTS[0], "--top-logprobs", 3)
    (result,) = generator.model.run(task, TEXTS[:1], top_logprobs=3)
    assert result.top_ids.tolist() == wanted["top_ids"]
    assert same_bits(result.top_logprobs, wanted["top_logprobs"])


def test_several_sequences_differ(generator):
    outputs = generator(TEXTS[0], do_sample=True, num_return_sequences=3)
    assert len({output["generated_text"] for output in outputs}) == 3


def test_a_transformers_streamer_gets_the_prompt_and_each_token(generator):
    heard = []

    class Streamer:
        def put(self, ids):
            heard.append(ids.tolist())

        def end(self):
            heard.append("end")

    generator(TEXTS[0], streamer=Streamer())
    (wanted,) = rows("generate", LLAMA, TEXTS[0], *BRIEF)
    prompt = generator.tokenizer.encode(TEXTS[0])
    assert heard == [[prompt], *([token] for token in wanted["ids"]), "end"]


def test_scores_from_texts_and_ids(generator):
    wanted = rows("score", LLAMA, *TEXTS)
    for inputs in [TEXTS, [row["ids"] for row in wanted]]:
        for result, row in zip(generator.model.run("score", inputs), wanted, strict=True):
            assert same_bits(result.logprobs, row["logprobs"])


def test_translation():
    translator = loquo.pipeline("translation_en_to_fr", model=T5, max_length=12, num_beams=2)
    wanted = rows("translate", T5, *TEXTS, "--to", "fr", "--max-length", 12, "--beams", 2)
    assert translator(TEXTS) == [{"translation_text": row["text"]} for row in wanted]
    assert "".join(translator.stream(TEXTS[0])) == wanted[0]["text"]


def test_gnmt():
    wanted = [{"translation_text": row["text"]} for row in rows("translate", GNMT, *TEXTS)]
    assert loquo.pipeline("translation", model=GNMT)(TEXTS) == wanted


def test_classification():
    classifier = loquo.pipeline("text-classification", model=BERT)
    pair = {"text": "The kettle", "text_pair": "rain"}
    first, second = rows("classify", BERT, stdin=[{"text": TEXTS[0]}, pair])

    def best(row):
        return {"label": row["label"], "score": float(np.float32(max(row["probabilities"])))}

    assert classifier([TEXTS[0], pair]) == [best(first), best(second)]
    assert classifier(TEXTS[0]) == [best(first)]
    assert classifier(pair) == best(second)
    ranked = classifier(TEXTS[0], top_k=None, function_to_apply="none")
    assert same_bits(
        np.float32([label["score"] for label in ranked]), sorted(first["logits"])[::-1]
    )
    with pytest.raises(loquo.InputError, match="row 1"):
        classifier(["a", "tea " * 999])
    assert len(classifier(["a", "tea " * 999], truncation=True)) == 2


def test_feature_extraction():
    extractor = loquo.pipeline("feature-extraction", model=BERT)
    (states,) = rows("embed", BERT, TEXTS[0], "--pooling", "none")
    (mean,) = rows("embed", BERT, TEXTS[0], "--pooling", "mean")
    assert extractor(TEXTS[0]) == np.float32([states["embedding"]]).tolist()
    assert same_bits(extractor(TEXTS[0], pooling="mean", return_tensors=True), mean["embedding"])


@pytest.mark.parametrize(
    ("attempt", "kind", "saying"),
    [
        (lambda g: g("a", colour=0.5), TypeError, "colour"),
        (lambda g: g("a", temperature=-1), loquo.ArgumentError, "temperature"),
        (
            lambda g: g("a", num_return_sequences=2, do_sample=False),
            loquo.UnsupportedError,
            "do_sample",
        ),
        (lambda g: g("a", batch_size=0), loquo.ArgumentError, "batch_size"),
        (lambda g: g([[1, 2]]), TypeError, "list"),
        (lambda g: g.model.run("score", [[5, 999]]), loquo.InputError, "999"),
        (lambda g: g.model.run("score", ["a"], stop_count=9), TypeError, "stop_count"),
        (
            lambda g: loquo.pipeline("text-generation", g.model, dtype="half"),
            TypeError,
            "already open",
        ),
        (lambda g: loquo.pipeline("text-classification", g.model), ValueError, "classify"),
        (lambda g: loquo.pipeline("image-to-text", g.model), loquo.UnsupportedError, "image"),
        (lambda _: loquo.pipeline("text-generation", LLAMA, device="tpu"), loquo.Error, "tpu"),
        (lambda _: loquo.Model(LLAMA.parent), loquo.Error, "models"),
    ],
)
def test_what_is_unsupported_or_bad_raises(attempt, kind, saying, generator):
    with pytest.raises(kind, match=saying):
        attempt(generator)


def test_four_threads_share_a_model(generator):
    def work(seed):
        return generator(TEXTS * 4, temperature=0.8, seed=seed)

    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(work, range(8))) == list(map(work, range(8)))


def test_a_stream_outlives_its_pipeline():
    generator = loquo.pipeline("text-generation", model=LLAMA)
    wanted = generator(TEXTS[0], max_new_tokens=16, return_full_text=False)[0]["generated_text"]
    pieces = generator.stream(TEXTS[0], max_new_tokens=16)
    first = next(pieces)
    del generator
    gc.collect()
    assert first + "".join(pieces) == wanted


def test_ctrl_c_ends_an_endless_call_and_leaves_the_model_usable(tmp_path):
    folder = tiny.checkpoint("llama", tmp_path, max_position_embeddings=10**6)
    generator = loquo.pipeline("text-generation", model=folder)
    wanted = generator(TEXTS, max_new_tokens=4)
    with interrupted(0.05):
        generator(TEXTS, ignore_eos=True)
    assert generator(TEXTS, max_new_tokens=4) == wanted
