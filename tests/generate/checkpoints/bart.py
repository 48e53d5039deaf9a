"""BART, mBART, Marian and M2M-100, with the files of their tokenizers as they are published."""

import contextlib
import io
from dataclasses import replace
from pathlib import Path

import sentencepiece
import torch
import transformers

from checkpoints import DEVIATION, Case, Run, Variant, t5, vocabularies, write_json
from checkpoints.runs import (
    beams,
    encoder_states,
    greedy_to,
    logprobs,
    random_rows,
    search,
    text_rows,
    translation,
)

PIECES = 70
TEXTS = text_rows("The shop shuts at noon.", "Two dogs play in the snow.", "Is there tea? Küche 7")
PAIRS = [
    {"text": "Two dogs play in the snow.", "text_pair": "Zwei Hunde spielen im Schnee."},
    {"text": "Is there tea?", "text_pair": ""},
]
SHAPE = {
    "d_model": 18,
    "encoder_layers": 2,
    "decoder_layers": 3,
    "encoder_attention_heads": 3,
    "decoder_attention_heads": 2,
    "encoder_ffn_dim": 29,
    "decoder_ffn_dim": 23,
    "max_position_embeddings": 300,
    "is_encoder_decoder": True,
}
FAIRSEQ_TOKENS = {"bos_token_id": 0, "pad_token_id": 1, "eos_token_id": 2}
# Without the ban, a random model says one token over and over.
SEARCH = {"max_length": 14, "no_repeat_ngram_size": 1}


# ---- Tokenizers ----


def train(path, sentences, kind):
    """Writes a SentencePiece model, and returns its pieces after the three special ones."""
    written = io.BytesIO()
    with contextlib.chdir(Path(__file__).parent.parent):  # the model records the path of its rules
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(sentences),
            model_writer=written,
            model_type=kind,
            vocab_size=PIECES,
            hard_vocab_limit=False,
            normalization_rule_tsv="charsmap.tsv",
            minloglevel=2,
        )
    path.write_bytes(written.getvalue())
    model = sentencepiece.SentencePieceProcessor(model_proto=written.getvalue())
    return [model.id_to_piece(i) for i in range(3, len(model))]


def write_vocabulary(folder, tokens, size):
    tokens = list(dict.fromkeys(tokens))
    assert len(tokens) <= size
    tokens += [f"madeupword{i}" for i in range(len(tokens), size)]
    write_json(folder / "vocab.json", {token: i for i, token in enumerate(tokens)})


def opened(folder, **settings):
    write_json(folder / "tokenizer_config.json", settings)
    return transformers.AutoTokenizer.from_pretrained(folder)


def bart_tokenizer(folder):
    vocabularies.byte_level(["<s>", "<pad>", "</s>", "<unk>", "<mask>"]).model.save(str(folder))
    return opened(folder, tokenizer_class="BartTokenizer")


def mbart_tokenizer(folder):
    train(folder / "sentencepiece.bpe.model", vocabularies.CORPUS[:5], "unigram")
    return opened(folder, tokenizer_class="MBartTokenizer", tgt_lang="ro_RO")


def nllb_tokenizer(folder):
    """Only tokenizer.json, as transformers 5 saves it."""
    path = folder / "sentencepiece.bpe.model"
    train(path, vocabularies.CORPUS[:5], "bpe")
    opened(folder, tokenizer_class="NllbTokenizer", **NLLB).save_pretrained(folder)
    path.unlink()
    return transformers.AutoTokenizer.from_pretrained(folder)


MARIAN_SIZE = 120


def marian_tokenizer(folder):
    """The two sides cut a text in different ways, and neither has the ids of vocab.json."""
    source = train(folder / "source.spm", vocabularies.CORPUS[:4], "unigram")
    target = train(folder / "target.spm", vocabularies.CORPUS[3:5], "unigram")
    tokens = ["</s>", "<unk>", "<pad>", ">>deu<<", ">>nld<<", *sorted(source + target)]
    write_vocabulary(folder, tokens, MARIAN_SIZE)
    return opened(folder, source_lang="en", target_lang="gmw")


M2M_100_SIZE = 76
WMT21 = ["en", "ha", "is", "ja", "cs", "ru", "zh", "de"]


def m2m_100_tokenizer(folder):
    pieces = train(folder / "sentencepiece.bpe.model", vocabularies.CORPUS[:5], "bpe")
    write_vocabulary(folder, ["<s>", "<pad>", "</s>", "<unk>", *sorted(pieces)], M2M_100_SIZE)
    codes = [f"__{code}__" for code in WMT21]
    return opened(folder, language_codes="wmt21", additional_special_tokens=codes, tgt_lang="de")


# ---- Runs ----


def answer(command, *options, prefix="", source=None, first=None, start=None, **settings):
    """`first` is the token that is forced, and `start` the one that the decoder starts from."""

    def expect(model, tokenizer, row):
        usual = getattr(tokenizer, "src_lang", None)
        if source:
            tokenizer.src_lang = source
        row = {"input_ids": tokenizer(prefix + row["text"])["input_ids"]}
        if source:
            tokenizer.src_lang = usual
        tokens = {"forced_bos_token_id": first, "decoder_start_token_id": start}
        given = {key: tokenizer.convert_tokens_to_ids(name) for key, name in tokens.items() if name}
        ids = search(model, None, row, **given, **settings)[1]["ids"]
        return {"ids": ids, "text": tokenizer.decode(ids, skip_special_tokens=True)}

    return Run(command, options, TEXTS, expect)


def scores(model, source, labels):
    logits = model(torch.tensor([source]), labels=torch.tensor([labels])).logits[0]
    return {"ids": labels, "logprobs": logprobs(logits, labels)}


def score_texts(*options, prefix="", **languages):
    def expect(model, tokenizer, row):
        usual = {key: getattr(tokenizer, key) for key in languages}
        for key, code in languages.items():
            setattr(tokenizer, key, code)
        given = tokenizer([prefix + row["text"]], text_target=[row["text_pair"]])
        for key, code in usual.items():
            setattr(tokenizer, key, code)
        return scores(model, given["input_ids"][0], given["labels"][0])

    return Run("score", options, PAIRS, expect)


def score_ids(vocabulary):
    def expect(model, tokenizer, row):
        cut = row["token_type_ids"].index(1)
        return scores(model, row["input_ids"][:cut], row["input_ids"][cut:])

    rows = [
        random_rows([source + target], vocabulary)[0]
        | {"token_type_ids": [0] * source + [1] * target}
        for source, target in [(1, 1), (9, 70)]
    ]
    return Run("score", [], rows, expect)


def without_text(run):
    """runs.search decodes as the tokenizers library does, and these are transformers' classes."""
    return replace(run, expect=lambda model, _, row: run.expect(model, None, row))


def on_ids(vocabulary):
    sources = [*random_rows([1, 9, 70], vocabulary), {"input_ids": [5, 1, 7, 2]}]  # with a <pad>
    long_search = {"max_length": 20, "num_beams": 3, "length_penalty": 2.0}
    runs = [
        greedy_to(40, sources, "--no-repeat-ngram-size", 2, no_repeat_ngram_size=2),
        beams(sources, "--max-length", 20, "--beams", 3, "--length-penalty", 2, **long_search),
        encoder_states(random_rows([1, 27], vocabulary)),
        score_ids(vocabulary),
    ]
    return [without_text(run) for run in runs]


# ---- Checkpoints ----


def noise(*shape):
    values = torch.empty(shape).normal_(0, DEVIATION, generator=torch.Generator().manual_seed(1))
    return values.bfloat16()


def livelier(tensors):
    """Norms after the sublayers would wash the source out, so what is read of it is amplified."""
    louder = {name: 4 * t for name, t in tensors.items() if "encoder_attn.v_proj.weight" in name}
    if "final_logits_bias" in tensors:
        louder["final_logits_bias"] = noise(*tensors["final_logits_bias"].shape)
    return tensors | louder


def with_stored_positions(tensors):
    """As in older files. These are no sinusoids, so computing them would be noticed."""
    table = noise(SHAPE["max_position_embeddings"], SHAPE["d_model"])
    sides = {"encoder": table, "decoder": -table}
    return tensors | {f"model.{side}.embed_positions.weight": sides[side] for side in sides}


def case(name, architecture, tokens, runs, tokenizer, generation, edit=livelier, seed=0, **config):
    kind = getattr(transformers, architecture).config_class.model_type
    config = {"model_type": kind, "architectures": [architecture]} | SHAPE | tokens | config
    return Case(
        name,
        config,
        [*on_ids(config["vocab_size"]), *runs],
        tokenizer=tokenizer,
        files={"generation_config.json": tokens | generation},
        edit=edit,
        seed=seed,
    )


SUMMARIES = {"num_beams": 3, "min_length": 6, "length_penalty": 2.0, "max_length": 11}
SUMMARIES |= {"no_repeat_ngram_size": 1}
bart = case(
    "bart",
    "BartForConditionalGeneration",
    FAIRSEQ_TOKENS | {"decoder_start_token_id": 2, "forced_eos_token_id": 2},
    [answer("summarize", prefix=" ", **SUMMARIES), score_texts()],
    bart_tokenizer,
    {"forced_bos_token_id": 0},
    vocab_size=vocabularies.SIZE,
    prefix=" ",
    task_specific_params={"summarization": SUMMARIES},
)
OTHER_SUMMARIES = {"summarization": SUMMARIES | {"prefix": "in short: "}}

t5_summaries = replace(translation("in short: ", t5.TEXTS, **SUMMARIES), command="summarize")


def t5_scores(prefix, *options):
    def expect(model, tokenizer, row):
        source, target = tokenizer.encode_batch([prefix + row["text"], row["text_pair"]])
        return scores(model, source.ids, target.ids)

    return Run("score", options, PAIRS, expect)


MARIAN_TOKENS = {"eos_token_id": 0, "pad_token_id": 2, "decoder_start_token_id": 2}
MARIAN = {"vocab_size": MARIAN_SIZE, "activation_function": "swish", "scale_embedding": True}
NLLB = {"additional_special_tokens": ["deu_Latn", "eng_Latn", "fra_Latn"]}
# transformers gives a <pad> among the decoder's tokens no position.
M2M_100_SEARCH = {"suppress_tokens": [1]}

CASES = [
    bart,
    Variant(
        "bart-prefixed",
        bart,
        {"task_specific_params": OTHER_SUMMARIES, "scale_embedding": True},
        [answer("summarize", "--beams", 2, prefix="in short: ", **SUMMARIES | {"num_beams": 2})],
    ),
    Variant(
        "t5-scored",
        t5.flan,
        {"task_specific_params": t5.PREFIXES | OTHER_SUMMARIES},
        [t5_summaries, t5_scores(""), t5_scores(t5.FRENCH, "--to", "fr")],
    ),
    case(
        "mbart",
        "MBartForConditionalGeneration",
        FAIRSEQ_TOKENS,
        [
            answer("translate", "--from", "fr_XX", "--to", "de_DE", source="fr_XX", start="de_DE"),
            score_texts("--from", "fr_XX", "--to", "de_DE", src_lang="fr_XX", tgt_lang="de_DE"),
        ],
        mbart_tokenizer,
        SEARCH,
        vocab_size=PIECES + 27,
        scale_embedding=True,
    ),
    case(
        "marian",
        "MarianMTModel",
        MARIAN_TOKENS | {"forced_eos_token_id": 0},
        [
            answer("translate"),
            answer("translate", "--to", "nld", "--beams", 4, prefix=">>nld<< ", num_beams=4),
            score_texts("--from", "en", "--to", ">>deu<<", prefix=">>deu<< "),
        ],
        marian_tokenizer,
        {"bad_words_ids": [[2]]} | SEARCH,
        seed=1,
        **MARIAN,
    ),
    case(
        "marian-positions",
        "MarianMTModel",
        MARIAN_TOKENS,
        [],
        None,
        {},
        edit=with_stored_positions,
        seed=2,
        vocab_size=61,
    ),
    case(
        "m2m_100",
        "M2M100ForConditionalGeneration",
        FAIRSEQ_TOKENS | {"decoder_start_token_id": 2},
        [
            answer("translate", first="__de__"),
            answer("translate", "--from", "cs", "--to", "is", source="cs", first="__is__"),
            score_texts("--from", "cs", src_lang="cs"),
        ],
        m2m_100_tokenizer,
        M2M_100_SEARCH | SEARCH,
        vocab_size=M2M_100_SIZE + len(WMT21),
    ),
    case(
        "nllb",
        "M2M100ForConditionalGeneration",
        FAIRSEQ_TOKENS | {"decoder_start_token_id": 2},
        [
            answer("translate", "--to", "fra_Latn", "--beams", 2, first="fra_Latn", num_beams=2),
            score_texts("--to", "deu_Latn", tgt_lang="deu_Latn"),
        ],
        nllb_tokenizer,
        M2M_100_SEARCH | SEARCH,
        vocab_size=PIECES + 5,
        d_model=15,
        decoder_attention_heads=5,
        tie_word_embeddings=False,
    ),
]
