"""Languages, summaries and the scoring of targets, beside what test_architectures.py checks."""

import json
import shutil

import pytest

import tiny
from exports import GNMT, export, fixed
from harness import fails, rows, run
from tiny import MODELS

TEXTS = [{"text": "The shop shuts at noon."}, {"text": "Two dogs play in the snow."}]
PAIR = {"text": "Two dogs play in the snow.", "text_pair": "Zwei Hunde spielen im Schnee."}


def last_run(case, command):
    return [each for each in tiny.expected(case)["runs"] if each["command"] == command][-1]


def assert_differs(folder, wanted, options):
    results = rows(wanted["command"], folder, *options, stdin=wanted["rows"])
    with pytest.raises(AssertionError, match="of row"):
        tiny.assert_matches(results, wanted["expected"])


# ---- Languages ----


@pytest.mark.parametrize(
    ("case", "options"),
    [("mbart", ["--to", "de_DE"]), ("m2m_100", ["--to", "is"]), ("marian", ["--beams", 4])],
)
def test_a_source_without_its_token_would_be_noticed(case, options):
    assert_differs(MODELS / case, last_run(case, "translate"), options)


def test_the_checkpoints_forced_token_is_the_default(tmp_path):
    folder, wanted = tiny.checkpoint("nllb", tmp_path), last_run("nllb", "translate")
    forced = wanted["expected"][0]["ids"][0]
    tiny.update_json(folder / "generation_config.json", {"forced_bos_token_id": forced})
    results = rows("translate", folder, "--beams", 2, stdin=wanted["rows"])
    tiny.assert_matches(results, wanted["expected"])


@pytest.mark.parametrize(
    ("case", "options", "saying"),
    [
        ("nllb", ["--to", "de"], 'no language "de"; its 3 languages are deu_Latn, eng_Latn, fra'),
        ("nllb", ["--from", "<s>", "--to", "deu_Latn"], 'no language "<s>"'),
        ("m2m_100", ["--from", "fr"], "en, ha, is"),
        ("marian", ["--to", "fra"], "its 2 languages are deu, nld"),
        ("marian", ["--from", "de"], "offers en to gmw"),
        ("bart", ["--to", "de"], "offers no languages"),
    ],
)
def test_an_unknown_language_is_refused_with_those_on_offer(case, options, saying):
    fails("translate", MODELS / case, "Tea", *options, saying=saying)


def test_a_target_language_is_needed():
    saying = "needs a target language; its 3 languages are deu_Latn"
    fails("translate", MODELS / "nllb", "Tea", saying=saying, status=2)
    ids = [{"input_ids": [5, 6]}]
    (result,) = rows("translate", MODELS / "nllb", stdin=ids)
    assert result["ids"] == rows("generate", MODELS / "nllb", stdin=ids)[0]["ids"]


def test_of_many_languages_those_that_begin_alike_are_listed(tmp_path):
    folder = tiny.checkpoint("m2m_100", tmp_path)
    tiny.update_json(folder / "tokenizer_config.json", {"language_codes": "m2m100"})
    fails("translate", folder, "Tea", "--to", "Dutch", saying="100 languages include da, de")
    fails("translate", folder, "Tea", "--to", "zu", saying="__zu__ is outside the model's")


def test_a_marian_model_of_one_pair_takes_only_that(tmp_path):
    folder = tiny.checkpoint("marian", tmp_path)
    vocabulary = json.loads((folder / "vocab.json").read_text())
    renamed = {token.strip("<>") if ">>" in token else token: i for token, i in vocabulary.items()}
    (folder / "vocab.json").write_text(json.dumps(renamed))
    tiny.update_json(folder / "tokenizer_config.json", {"target_lang": "de"})
    named = rows("translate", folder, "--from", "English", "--to", "de", stdin=TEXTS)
    assert named == rows("translate", folder, stdin=TEXTS)
    fails("translate", folder, "Tea", "--to", "fr", saying="offers en to de")


# ---- Checkpoints ----


@pytest.mark.parametrize(
    ("case", "changes", "saying"),
    [
        ("marian", {"share_encoder_decoder_embeddings": False}, "share_encoder_decoder_embeddings"),
        ("marian", {"max_position_embeddings": 2**24}, "max_position_embeddings"),
        ("bart", {"is_encoder_decoder": False}, "is_encoder_decoder"),
        ("bart", {"decoder_attention_heads": 5}, "decoder_attention_heads"),
        ("m2m_100", {"pad_token_id": -1}, "pad_token_id"),
    ],
)
def test_a_setting_is_refused_by_name(case, changes, saying, tmp_path):
    fails("generate", tiny.checkpoint(case, tmp_path, **changes), "Tea", saying=saying)


def test_a_tokenizer_json_stands_in_for_marians_files(tmp_path):
    shutil.copy(MODELS / "t5-gated" / "tokenizer.json", tmp_path)
    (tmp_path / "tokenizer_config.json").write_text('{"tokenizer_class": "MarianTokenizer"}')
    assert run("tokenize", tmp_path, "Tea").stdout == (
        run("tokenize", tmp_path / "tokenizer.json", "Tea").stdout
    )


# ---- Summaries ----


def test_a_summary_without_its_prefix_would_be_noticed(tmp_path):
    folder = tiny.checkpoint("bart", tmp_path, prefix=None)
    assert_differs(folder, last_run("bart", "summarize"), [])


def test_a_summarys_settings_are_checked(tmp_path):
    settings = {"summarization": {"num_return_sequences": 2}}
    folder = tiny.checkpoint("bart", tmp_path, task_specific_params=settings)
    fails("summarize", folder, "Tea", saying="task_specific_params: num_return_sequences")
    fails("summarize", MODELS / "gpt2", "Tea", saying="can't summarize")


def test_the_sources_limit_does_not_bound_a_summary():
    (result,) = rows(
        "summarize", MODELS / "bart", "--seq-length", 4, "--overflow", "truncate", stdin=TEXTS[:1]
    )
    assert len(result["ids"]) >= 5  # the checkpoint's min_length, less the start token


# ---- Scoring ----


@pytest.mark.parametrize("model", [MODELS / "t5", GNMT], ids=["t5", "gnmt"])
def test_a_models_own_answer_scores_as_it_was_generated(model):
    source = [5, 9, 7, 3]
    options = ["--greedy", "--ignore-eos", "--max-new-tokens", 9]
    (answer,) = rows("generate", model, *options, stdin=[{"input_ids": source}])
    pair = {"input_ids": source + answer["ids"], "token_type_ids": [0] * 4 + [1] * 9}
    (scored,) = rows("score", model, "--chunk-size", 4, stdin=[pair])
    assert (scored["ids"], scored["logprobs"]) == (answer["ids"], answer["logprobs"])


def test_gnmts_target_has_no_start_token():
    (source,) = rows("tokenize", GNMT, "the cat")
    (scored,) = rows("score", GNMT, stdin=[{"text": "a", "text_pair": "the cat"}])
    assert scored["ids"] == source["input_ids"][1:]


def test_a_long_target_follows_overflow():
    options = ["--to", "de_DE", "--seq-length", 6]
    given = [PAIR | {"text": "a"}]
    (whole,) = rows("score", MODELS / "mbart", *options[:2], stdin=given)
    (cut,) = rows("score", MODELS / "mbart", *options, "--overflow", "truncate", stdin=given)
    assert cut["ids"] == whole["ids"][:4] + whole["ids"][-2:]
    fails("score", MODELS / "mbart", *options, stdin=given, saying="the target: the input has")


@pytest.mark.parametrize(
    ("row", "saying"),
    [
        (TEXTS[0], "text_pair"),
        ({"input_ids": [5, 6]}, "token_type_ids"),
        ({"input_ids": [5, 6, 7], "token_type_ids": [0, 1, 0]}, "token_type_ids"),
        ({"input_ids": [5, 999], "token_type_ids": [0, 1]}, "the target: id 999"),
    ],
)
def test_a_row_to_score_needs_a_target(row, saying):
    fails("score", MODELS / "marian", stdin=[row], saying=saying)


def test_an_unrolled_export_cannot_score(tmp_path):
    export(GNMT, tmp_path, *fixed(6, 1))
    fails("score", tmp_path, stdin=[PAIR], saying="unrolled greedy search")
