"""GNMT gives the translations of NVIDIA's code, whatever runs beside a row."""

import json

import pytest

from harness import FIXTURES, NATIVE, data, fails, kernel_sets, rows, run

TINY = FIXTURES / "gnmt" / "gnmt.pth"
EXPECTED = json.loads((FIXTURES / "gnmt" / "expected.json").read_text())
SOURCES = [{"input_ids": ids} for ids in EXPECTED["sources"]]


def lines(*parts):
    return data(*parts).read_text().split("\n")[:-1]


@pytest.mark.parametrize(
    "search", EXPECTED["searches"], ids=lambda s: f"{s['beams']}-{s['max_length']}"
)
def test_the_tiny_checkpoint(search):
    options = ["--beams", search["beams"], "--max-length", search["max_length"]]
    assert [row["ids"] for row in rows("translate", TINY, *options, stdin=SOURCES)] == search["ids"]


def test_the_defaults_are_five_beams_and_80_tokens():
    assert [row["ids"] for row in rows("translate", TINY, stdin=SOURCES)] == EXPECTED["searches"][
        2
    ]["ids"]
    (endless,) = rows("translate", TINY, "the cat", "--ignore-eos")
    assert len(endless["ids"]) == 79


@pytest.mark.native
@pytest.mark.parametrize("beams", [1, 5])
def test_multi30k(beams, tmp_path):
    source, reference = (data("multi30k", f"test_2016_flickr.{end}") for end in ("en", "de"))
    options = ["--input", source, "--reference", reference, "--stats", tmp_path / "stats"]
    found = run("translate", data("gnmt", "gnmt.pth"), "--beams", beams, *options).stdout
    assert found.split("\n")[:-1] == lines("gnmt", "expected", f"multi30k-test.beam{beams}.de")
    wanted = json.loads(data("gnmt", "expected", "bleu.json").read_text())
    bleu = json.loads((tmp_path / "stats").read_text())["bleu"]
    assert bleu == pytest.approx(wanted[f"multi30k-test.beam{beams}"], abs=0.005)


def test_the_legacy_half_precision_checkpoint():
    texts = [{"text": line} for line in lines("multi30k", "test_2016_flickr.en")[:20]]
    options = ["--beams", 1, "--max-length", 12]
    results = rows("translate", data("gnmt", "legacy-f16.pth"), *options, stdin=texts)
    found = [" ".join(map(str, row["ids"])) for row in results]
    assert found == lines("gnmt", "expected", "legacy-f16.greedy.ids")


def scored(beams, *options, given=SOURCES, **how):
    """`generate` prints log-probabilities, in which any changed bit would show."""
    return run("generate", TINY, "--json", "--beams", beams, *options, stdin=given, **how).stdout


@pytest.mark.parametrize("precision", ["exact", "bf16", "int8", "int4"])
@pytest.mark.parametrize("beams", [1, 5])
@pytest.mark.sweep
def test_batch_threads_chunks_and_eviction_change_nothing(beams, precision):
    wanted = scored(beams, "--precision", precision, "--batch-size", 1, "--threads", 1)
    for options in [
        ["--batch-size", 80, "--threads", 2],
        ["--batch-size", 7, "--threads", 3, "--chunk-size", 5],
        ["--cache-size", "100KB"],
    ]:
        assert scored(beams, "--precision", precision, *options) == wanted, options


@pytest.mark.cross
@pytest.mark.parametrize("beams", [1, 5])
def test_kernel_sets_and_cpu_families_change_nothing(beams):
    wanted = scored(beams, given=SOURCES[:8], command=NATIVE)
    for kernels in kernel_sets():
        assert scored(beams, given=SOURCES[:8], env={"LOQUO_KERNELS": kernels}) == wanted, kernels


def test_an_empty_line_gives_an_empty_line():
    first, *empty, last, _ = run(
        "translate", TINY, "--input", "-", stdin="a b c\n\n \t\na b c\n"
    ).stdout.split("\n")
    assert first and last == first and empty == ["", ""]


def test_a_source_that_is_too_long():
    fails("translate", TINY, "a " * 1023, saying=["1025 tokens", "1024"])
    assert len(rows("translate", TINY, "a " * 1023, "--seq-length", 1025)) == 1


def test_an_unsupported_language():
    fails("translate", TINY, "a", "--to", "French", saying=["French", "en to de"])
    assert rows("translate", TINY, "a b", "--from", "English", "--to", "de") == rows(
        "translate", TINY, "a b"
    )


@pytest.mark.parametrize("references", [1, 3])
def test_files_of_unequal_length(references, tmp_path):
    (tmp_path / "source").write_text("a b\nc d\n")
    (tmp_path / "reference").write_text("a b\n" * references)
    options = ["--input", tmp_path / "source", "--reference", tmp_path / "reference"]
    fails("translate", TINY, *options, saying=[f"reference has {references}", "has 2"])
