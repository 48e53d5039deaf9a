"""Each task on a published model, over texts of every kind."""

import random

import pytest
import tokenizers
import transformers
from reference import pulled
from sentence_transformers import CrossEncoder, SentenceTransformer

import tiny
from checkpoints import pipelines
from harness import data, rows

ODD = [
    "",
    "Zoë Müller flew from São Paulo to Kraków 🛫 with Nguyễn Văn An.",
    "  double  spaces,\ttabs and\r\nline ends in Reykjavík  ",
    "Cafe\u0301 Ame\u0301lie 👩‍👩‍👧 ﬁnds ２０ ＵＳＤ in 東京 and Москва.",
    "Dr. O'Neil-Smith (née Öz) joined AT&T's lab in St. John's, 3.5 km away!",
    "🫐",
]
LABELS = ["travel", "politics"]
QUESTIONS = ["Who is there?", "Where is it?", "What happened?", "When?"]
exhaustive = pytest.mark.exhaustive


def texts(count):
    """Odd ones, news, captions and other scripts. One in fifty is past any model's limit."""
    draw = random.Random(0)

    def lines(*parts):
        return [line.strip() for line in data(*parts).read_text().splitlines() if len(line) > 30]

    prose = lines("text", "wikitext2-test.txt")
    sources = [prose, lines("multi30k", "val.de"), lines("text", "udhr-multiscript.txt")]
    long = [" ".join(draw.sample(prose, 40))[:6000] for _ in range(1 + count // 50)]
    short = [draw.choice(sources[i % 4 % 3])[:200] for i in range(count - len(ODD) - len(long))]
    return [*ODD, *long, *short]


def sizes(name, in_ci=True):
    return [*[(name, 10)] * in_ci, pytest.param(name, 200, marks=exhaustive)]


def as_rows(given):
    return [{"text": text} for text in given]


@pytest.mark.parametrize(("name", "count"), sizes("sentence-transformers/all-mpnet-base-v2"))
def test_embeddings(name, count):
    folder, given = pulled(name), texts(count)
    wanted = SentenceTransformer(str(folder), device="cpu").encode(given, batch_size=1)
    found = rows("embed", folder, stdin=as_rows(given))
    tiny.assert_matches(found, [{"embedding": vector} for vector in wanted])


@pytest.mark.parametrize(("name", "count"), sizes("answerdotai/ModernBERT-base", in_ci=False))
def test_filling(name, count):
    folder = pulled(name)
    given = [f"{text[: len(text) // 2]} [MASK]{text[len(text) // 2 :]}" for text in texts(count)]
    filler = transformers.pipeline("fill-mask", str(folder), device="cpu")
    # The folder asks for the clean-up of spaces, which version 4 did and version 5 skips for BPE.
    filler.tokenizer.clean_up_tokenization_spaces_for_bpe_even_though_it_will_corrupt_output = True
    wanted = [pipelines.candidates(filler, text, 3) for text in given]
    tiny.assert_matches(rows("fill", folder, "--top-k", 3, stdin=as_rows(given)), wanted)


@pytest.mark.parametrize(
    ("name", "count"),
    [*sizes("cross-encoder/nli-deberta-v3-small"), *sizes("facebook/bart-large-mnli", in_ci=False)],
)
def test_choosing_among_labels(name, count):
    folder, given, labels = pulled(name), texts(count), LABELS
    found = rows("classify", folder, "--labels", ",".join(labels), stdin=as_rows(given))
    classifier = transformers.pipeline("zero-shot-classification", str(folder), device="cpu")
    # transformers 5 rebuilds DeBERTa's normalizer, and leaves out the file's table of characters.
    as_written = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))
    classifier.tokenizer.backend_tokenizer.normalizer = as_written.normalizer
    # The pipeline refuses an empty text only when it stands alone.
    wanted = [pipelines.chosen(classifier, text, labels) for text in given[1:]]
    tiny.assert_matches(found[1:], wanted)


@pytest.mark.parametrize(("name", "count"), sizes("dslim/bert-base-NER", in_ci=False))
def test_entities_under_every_aggregation(name, count):
    folder, given = pulled(name), texts(count)
    tagger = transformers.pipeline("token-classification", str(folder), device="cpu")
    forward, known = tagger.model.forward, {}

    def remembered(**inputs):
        key = tuple(inputs["input_ids"][0].tolist())
        return known[key] if key in known else known.setdefault(key, forward(**inputs))

    tagger.model.forward = remembered
    for aggregation in ["none", "simple", "first", "average", "max"]:
        job = pipelines.tag([], aggregation, None if aggregation == "none" else 128)
        stride = None if aggregation == "none" else 128
        wanted = [pipelines.entities(tagger, text, aggregation, stride) for text in given]
        tiny.assert_matches(rows("tag", folder, *job.options, stdin=as_rows(given)), wanted)


@pytest.mark.parametrize(
    ("name", "count"), sizes("distilbert/distilbert-base-cased-distilled-squad")
)
def test_answers(name, count):
    folder = pulled(name)
    given = [
        {"question": QUESTIONS[i % len(QUESTIONS)], "context": text}
        for i, text in enumerate(texts(count + 1)[1:])  # the pipeline refuses an empty one
    ]
    tiny.assert_matches(rows("answer", folder, stdin=given), pipelines.answers(folder, given))


@pytest.mark.parametrize(("name", "count"), sizes("cross-encoder/ms-marco-MiniLM-L6-v2"))
def test_a_ranking(name, count):
    folder, given, query = pulled(name), texts(count), "Who flew to Kraków?"
    wanted = CrossEncoder(str(folder), device="cpu").predict(
        [(query, text) for text in given], batch_size=1
    )
    found = rows("rerank", folder, "--query", query, stdin=as_rows(given))
    tiny.assert_matches(found, [{"score": float(wanted[row["index"]])} for row in found])
    assert sorted(row["index"] for row in found) == list(range(count))
