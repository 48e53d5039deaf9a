"""Tagging, answering, filling, reranking and the rest, beyond their agreement with references."""

import json
from itertools import pairwise

import numpy as np
import pytest

import tiny
from exports import export
from harness import fails, kernel_sets, rows, run
from serving import Server
from tiny import MODELS

TAGGER, ANSWERER, FILLER = (MODELS / n for n in ["bert-tagger", "roberta-answerer", "bert-filler"])
ENTAILER, RERANKER, JUDGE = (
    MODELS / name for name in ["deberta-v2", "sentences-reranker", "sentences-judge"]
)
EMBEDDER = MODELS / "sentences-qwen3"
TEXT = "Thé dögs 🐕 play in the snow,\r\nand 茶 is in the tin. "
DOCUMENTS = ["The tea is in the tin.", "Two dogs play.", "", "The tea is in the tin."]
READERS = [
    case
    for case in tiny.CASES
    if case.startswith(("deberta", "modernbert", "mpnet", "clip", "sentences-", "roberta-"))
    or case.endswith("-classifier")
]


# ---- The same bits ----


@pytest.mark.sweep
@pytest.mark.parametrize("precision", ["exact", "int8"])
@pytest.mark.parametrize("case", READERS)
def test_a_row_has_the_same_bits_in_any_company(case, precision, tmp_path):
    folder, job = tiny.checkpoint(case, tmp_path), tiny.expected(case)["runs"][0]

    def output(*options, **settings):
        words = [job["command"], folder, *job["options"], "--json", "--precision", precision]
        return run(*words, *options, stdin=job["rows"] * 2, **settings).stdout

    wanted = output("--batch-size", 1, "--threads", 1, "--no-prefix-reuse", "--chunk-size", 1)
    assert output() == wanted
    assert output("--threads", 3, "--chunk-size", 37, "--batch-size", 3) == wanted
    for kernels in kernel_sets()[:-1] * (precision == "exact"):
        assert output(env={"LOQUO_KERNELS": kernels}) == wanted


@pytest.mark.parametrize("case", ["llama", "qwen3_next", "gemma4_text"])
def test_a_decoder_embeds_while_it_generates(case):
    given = tiny.repetitive_rows(5, 80)
    ids = [row["input_ids"] for row in given]
    vectors = [row["embedding"] for row in rows("embed", MODELS / case, stdin=given)]
    asked = {"prompt": ids, "max_tokens": 40, "ignore_eos": True, "return_token_ids": True}
    with Server(MODELS / case, "--chunk-size", 16) as server:
        alone = server.json("/v1/completions", asked)["choices"]
        busy = server.send("/v1/completions", asked)
        found = server.json("/v1/embeddings", {"input": ids})["data"]
        assert json.load(busy.getresponse())["choices"] == alone
    assert [row["embedding"] for row in found] == vectors


def test_a_decoder_that_lacks_cache_gives_the_same_states():
    job = ["embed", MODELS / "llama", "--pooling", "none", "--json", "--chunk-size", 20]
    given = tiny.repetitive_rows(6, 90)
    assert run(*job, "--cache-size", "60KB", stdin=given).stdout == run(*job, stdin=given).stdout


def test_a_shared_query_is_computed_once():
    query = "Is there anything in the garden that the birds have not eaten this winter?"
    documents = [f"{number} tins" for number in range(9)]
    with Server(JUDGE) as server:
        total = server.json("/v1/rerank", {"query": query, "documents": documents})["usage"]
        metrics = server.request("/metrics").content.decode()
    reused = int(metrics.partition("\nloquo_reused_tokens_total ")[2].split()[0])
    assert total["total_tokens"] - reused < total["total_tokens"] / 9 + 8 * 40 < reused


# ---- Long texts ----


@pytest.mark.parametrize("model", [TAGGER, MODELS / "roberta-tagger"])
@pytest.mark.parametrize("aggregation", ["none", "simple", "max"])
def test_a_long_text_is_tagged_to_its_end(model, aggregation):
    text = TEXT * 40
    (row,) = rows("tag", model, "--aggregation", aggregation, stdin=[{"text": text}])
    entities = row["entities"]
    assert entities[-1]["end"] > len(text) - len(TEXT)
    assert all(each["text"] == text[each["start"] : each["end"]] for each in entities)
    assert all(a["end"] <= b["start"] for a, b in pairwise(entities))


def test_overflow_takes_the_place_of_windows():
    given = [{"text": TEXT * 9}]
    (cut,) = rows("tag", TAGGER, "--overflow", "truncate", stdin=given)
    (kept,) = rows("tokenize", TAGGER, "--offsets", "--max-length", 70, stdin=given)
    assert 0 < cut["entities"][-1]["end"] <= kept["offsets"][-2][1] < 5 * len(TEXT)
    fails("tag", TAGGER, "--overflow", "error", stdin=given, saying="more than the model's")
    assert rows("tag", TAGGER, "--overflow", "drop", stdin=given) == []


# ---- Rows ----


def test_questions_come_as_texts_keys_or_columns(tmp_path):
    (wanted,) = rows("answer", ANSWERER, "Who, then?", "--context", TEXT)
    assert wanted["answer"] == TEXT[wanted["start"] : wanted["end"]] != ""
    table = tmp_path / "questions.csv"
    table.write_bytes(f'\ufeffContext,Question\r\n"{TEXT}","Who, then?"\r\n'.encode())
    lines = tmp_path / "questions.txt"
    lines.write_text("Who, then?\n")
    assert rows("answer", ANSWERER, "--input", lines, "--context", TEXT) == [wanted]
    assert (
        rows("answer", ANSWERER, "--input", table)[0]["answer"].split() == wanted["answer"].split()
    )
    for row in [
        {"question": "Who, then?", "context": TEXT},
        {"text": "Who, then?", "text_pair": TEXT},
    ]:
        assert rows("answer", ANSWERER, stdin=[row]) == [wanted]
    nothing = {"answer": "", "score": 0, "start": 0, "end": 0}
    assert rows("answer", ANSWERER, "Who?", "--context", "") == [nothing]


def test_a_ranking_is_best_first_and_keeps_ids_and_ties(tmp_path):
    given = [{"id": f"d{i}", "text": text} for i, text in enumerate(DOCUMENTS)]
    ranked = rows("rerank", RERANKER, "--query", "tea", stdin=given)
    order = [row["index"] for row in ranked]
    assert [row["score"] for row in ranked] == sorted((r["score"] for r in ranked), reverse=True)
    assert [row["id"] for row in ranked] == [f"d{i}" for i in order]
    assert order.index(3) == order.index(0) + 1
    pairs = [row | {"text": "tea", "text_pair": row["text"]} for row in given]
    assert rows("rerank", RERANKER, "--top-n", 2, stdin=pairs) == ranked[:2]
    run("rerank", RERANKER, "--query", "tea", *DOCUMENTS, "--output", tmp_path / "ranked")
    lines = [line.split("\t") for line in (tmp_path / "ranked").read_text().splitlines()]
    assert [(int(i), text) for i, _, text in lines] == [(i, DOCUMENTS[i]) for i in order]


def test_labels_still_name_the_classes_of_pairs():
    pair = [{"text": "Tea is hot.", "text_pair": "Tea is."}]
    (own,) = rows("classify", ENTAILER, stdin=pair)
    (named,) = rows("classify", ENTAILER, "--labels", "a,b,c", stdin=pair)
    assert named == own | {"label": "abc"[np.argmax(own["logits"])]}


# ---- Conditioning ----


@pytest.mark.parametrize("side", ["right", "left"])
def test_a_factorys_rows_are_cropped_and_padded(side, tmp_path):
    folder = tiny.checkpoint("llama", tmp_path)
    tiny.update_json(folder / "tokenizer_config.json", {"padding_side": side, "pad_token": "</s>"})
    prompts = {"mine": {"template": "The tea is {}.", "crop_start": 3}}
    (tmp_path / "prompts.json").write_text(json.dumps(prompts))
    config = {
        "hub_backend": "hf",
        "autotokenizer_name": "hunyuanMLLmTokenizer",
        "from_pretrained": str(folder),
        "template_file_path": "prompts.json",
        "template_id": "mine",
    }
    (tmp_path / "factory.json").write_text(json.dumps(config))
    factory, states = ["--config", tmp_path / "factory.json"], ["--layer", -2, "--pooling", "none"]
    texts = ["hot", "", "in the tin " * 9]
    options = [*factory, *states, "--seq-length", 24, *texts]
    found = rows("embed", folder, *options)
    tokenized = rows("tokenize", *factory, "--max-length", 24, *texts)
    for row, encoded in zip(found, tokenized, strict=True):
        mask = np.array(encoded["attention_mask"], bool)
        seen = {"input_ids": np.array(encoded["input_ids"])[mask].tolist()}
        wanted = np.zeros((27, 18))
        wanted[mask] = rows("embed", folder, *states, stdin=[seen])[0]["embedding"]
        assert row["attention_mask"] == encoded["attention_mask"][3:]
        assert row["embedding"] == wanted[3:].tolist()
    run("embed", folder, *options, "--output", tmp_path / "states.npy")
    np.testing.assert_allclose(np.load(tmp_path / "states.npy"), [r["embedding"] for r in found])


# ---- Refusals ----


@pytest.mark.parametrize(
    ("words", "status", "saying"),
    [
        (["tag", FILLER, "a"], 1, "can't tag: use `loquo embed` or `loquo fill`"),
        (["rerank", ENTAILER, "--query", "a", "b"], 1, "can't rerank"),
        (["rerank", RERANKER, "a"], 2, "--query"),
        (["fill", FILLER, "a"], 1, "no [MASK]"),
        (["fill", FILLER, "[MASK]", "--top-k", 2000], 2, "--top-k must be from 1 to 1024"),
        (["fill", FILLER, "[MASK] " * 99], 1, "--overflow"),
        (["answer", ANSWERER, "Who?"], 1, "no context"),
        (["answer", ANSWERER, "Who? " * 99, "--context", "a"], 1, "the question takes"),
        (["tag", TAGGER, TEXT * 9, "--stride", 68], 1, "--stride 68 must be less"),
        (["tag", TAGGER, TEXT * 99, "--stride", 67], 1, "over 16 times"),
        (["classify", MODELS / "bert", "a", "--labels", "a,b"], 2, "a model of entailment"),
        (["classify", MODELS / "bert", "a", "--labels", "a,b,c", "--multi-label"], 1, "entailment"),
        (["classify", ENTAILER, "a", "--multi-label"], 2, "need --labels"),
        (["classify", ENTAILER, "a", "--labels", "b", "--hypothesis-template", "{x}"], 2, "one {}"),
        (["embed", EMBEDDER, "a", "--prompt-name", "snow"], 2, "query, rain"),
        (["embed", EMBEDDER, "a", "--dimensions", 21], 2, "--dimensions 21"),
        (["embed", EMBEDDER, "a", "--layer", 3], 2, "--layer 3 is not from -3 to 2"),
        (["generate", MODELS / "llama-classifier", "a"], 1, "use `loquo classify` or"),
    ],
)
def test_a_refusal_names_its_cause(words, status, saying):
    fails(*words, status=status, saying=saying)


@pytest.mark.parametrize(
    ("case", "key", "value"),
    [
        ("deberta-v2", "conv_kernel_size", 3),
        ("deberta-v2", "pos_att_type", "c2p"),
        ("deberta-v2", "position_buckets", 1),
        ("modernbert", "classifier_pooling", "max"),
        ("mpnet", "relative_attention_num_buckets", 8),
        ("nomic_bert", "prenorm", True),
        ("nomic_bert", "moe_every_n_layers", 2),
        ("nomic_bert", "rotary_scaling_factor", 2),
    ],
)
def test_a_setting_that_is_not_honoured_is_named(case, key, value, tmp_path):
    fails("embed", tiny.checkpoint(case, tmp_path, **{key: value}), "a", saying=key)


def test_a_decoder_with_unknown_modules_still_generates(tmp_path):
    folder = tiny.checkpoint("llama", tmp_path)
    wanted = rows("generate", folder, "a", "--max-new-tokens", 3)
    (folder / "modules.json").write_text('[{"type": "mine.Pooler", "path": ""}]')
    assert rows("generate", folder, "a", "--max-new-tokens", 3) == wanted
    fails("embed", folder, "a", saying="mine.Pooler")


def test_part_of_a_word_head_is_passed_over(tmp_path):
    folder = tiny.checkpoint("bert-filler", tmp_path)
    tensors = tiny.read_tensors(folder / "model.safetensors")
    del tensors["cls.predictions.bias"]
    tiny.write_tensors(folder / "model.safetensors", tensors)
    assert rows("embed", folder, "a") == rows("embed", FILLER, "a")
    fails("fill", folder, "[MASK]", saying="can't fill")


@pytest.mark.parametrize(
    ("case", "options"),
    [
        ("bert-tagger", []),
        ("roberta-answerer", []),
        ("bert-filler", ["--for", "fill"]),
        ("clip", []),
        ("gpt2-classifier", []),
        ("llama", ["--for", "embed"]),
        ("llama", ["--layer", 1]),
    ],
)
def test_each_head_is_verified_as_it_is_exported(case, options, tmp_path):
    assert len(export(MODELS / case, tmp_path, "--verify", *options)) == 1


# ---- The server ----


@pytest.fixture(scope="module")
def server():
    with Server(TAGGER, ANSWERER, FILLER, ENTAILER, RERANKER, EMBEDDER) as running:
        yield running


@pytest.mark.parametrize(
    ("path", "body", "words"),
    [
        (
            "/tag",
            {"input": [TEXT * 5, ""], "aggregation": "first", "stride": 7},
            ["tag", TAGGER, TEXT * 5, "", "--aggregation", "first", "--stride", 7],
        ),
        (
            "/answer",
            {"question": ["Who?", "Why?"], "context": TEXT * 5, "top_k": 2},
            ["answer", ANSWERER, "Who?", "Why?", "--context", TEXT * 5, "--top-k", 2],
        ),
        ("/fill", {"input": "a [MASK]", "top_k": 2}, ["fill", FILLER, "a [MASK]", "--top-k", 2]),
        (
            "/classify",
            {"input": TEXT, "labels": ["tea", "tin"], "multi_label": True},
            ["classify", ENTAILER, TEXT, "--labels", "tea,tin", "--multi-label"],
        ),
        (
            "/v1/embeddings",
            {"model": EMBEDDER.name, "input": TEXT, "dimensions": 5, "prompt_name": "query"},
            ["embed", EMBEDDER, TEXT, "--dimensions", 5, "--prompt-name", "query"],
        ),
    ],
)
def test_a_route_gives_the_commands_rows(server, path, body, words):
    tiny.assert_matches(server.json(path, body)["data"], rows(*words), 0)


@pytest.mark.parametrize("path", ["/v1/rerank", "/rerank", "/v2/rerank"])
def test_reranking_as_cohere_and_jina_ask_for_it(server, path):
    ranked = rows("rerank", RERANKER, "--query", "tea", *DOCUMENTS)
    wanted = [{"index": row["index"], "relevance_score": row["score"]} for row in ranked]
    body = {"query": "tea", "documents": DOCUMENTS, "top_n": 3, "return_documents": False}
    assert server.json(path, body)["results"] == wanted[:3]
    body = {"query": "tea", "documents": [{"text": text} for text in DOCUMENTS], "top_n": None}
    assert server.json(path, body)["results"] == [
        row | {"document": {"text": DOCUMENTS[row["index"]]}} for row in wanted
    ]


def test_detokenizing_undoes_tokenizing(server):
    body = {"model": EMBEDDER.name, "add_special_tokens": False}
    tokens = server.json("/tokenize", body | {"prompt": TEXT})["tokens"]
    assert server.json("/detokenize", body | {"tokens": tokens})["prompt"] == TEXT
    assert server.json("/detokenize", body | {"tokens": []})["prompt"] == ""


@pytest.mark.parametrize(
    ("path", "body", "saying"),
    [
        ("/rerank", {"documents": ["a"]}, "'query' is missing"),
        ("/rerank", {"query": "a", "documents": []}, "from 1 to 2048"),
        ("/rerank", {"query": "a", "documents": [{"title": "b"}]}, "document 0"),
        ("/rerank", {"query": "a", "documents": ["b"], "rank_fields": ["title"]}, "rank_fields"),
        ("/rerank", {"query": "a" * 40_000, "documents": ["b"] * 999}, "32 MiB"),
        ("/answer", {"question": "a"}, "'context' is missing"),
        ("/classify", {"input": ["a"] * 99, "labels": ["b"] * 99}, "8192 pairs"),
        ("/tag", {"input": "a", "aggregation": "last"}, "none, simple, first"),
        ("/fill", {"input": ["[MASK]", "a"]}, "input 1: the input has no [MASK]"),
        ("/detokenize", {"tokens": [99999]}, "99999"),
        ("/detokenize", {"tokens": "a"}, "array of token ids"),
    ],
)
def test_a_bad_request_names_its_cause(server, path, body, saying):
    response = server.request(path, body)
    assert response.status == 400 and saying in json.loads(response.content)["error"]["message"]
