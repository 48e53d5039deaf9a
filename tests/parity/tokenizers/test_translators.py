"""The classes of translators and of the newer encoders, over vocabularies that are trained here."""

import json
import shutil
from pathlib import Path

import pytest
import sentencepiece
from huggingface_hub import snapshot_download
from references import FILES, Transformers, documents, locate, without_json
from test_published import compare, compare_awkward, quick
from transformers.models.m2m_100 import tokenization_m2m_100
from transformers.models.nllb import tokenization_nllb

import awkward
from harness import fails
from tokenizing import encode, factory, same

PIECES = "sentencepiece.bpe.model"
M2M_100_CODES = [f"__{code}__" for code in tokenization_m2m_100.FAIRSEQ_LANGUAGE_CODES["m2m100"]]
NLLB_CODES = {"additional_special_tokens": tokenization_nllb.FAIRSEQ_LANGUAGE_CODES}
DEBERTA_PIECES = {
    "pad_id": 0,
    "bos_id": 1,
    "eos_id": 2,
    "unk_id": 3,
    "pad_piece": "[PAD]",
    "bos_piece": "[CLS]",
    "eos_piece": "[SEP]",
    "unk_piece": "[UNK]",
}


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """SentencePiece files by name. Each has seen other text, and leaves out rare characters."""
    folder = tmp_path_factory.mktemp("pieces")
    kinds = {
        "unigram": {},
        "other": {},
        "bpe": {"model_type": "bpe"},
        "deberta": DEBERTA_PIECES | {"byte_fallback": True},
    }
    for number, (name, options) in enumerate(kinds.items()):
        texts = [text[number * 4000 :][:4000] for text in documents(16_000)]
        with (folder / name).open("wb") as file:
            sentencepiece.SentencePieceTrainer.train(
                sentence_iterator=iter("\n".join(texts).splitlines()),
                model_writer=file,
                vocab_size=2500,
                hard_vocab_limit=False,
                character_coverage=0.98,
                minloglevel=2,
                **options,
            )
    return folder


def pieces_of(path):
    model = sentencepiece.SentencePieceProcessor(str(path))
    return [model.id_to_piece(i) for i in range(3, len(model))]


def write_vocabulary(folder, first, pieces):
    """It lacks one piece in fifty, and has a character that only an unknown piece can spell."""
    kept = [piece for i, piece in enumerate(sorted(set(pieces))) if i % 50]
    tokens = dict.fromkeys([*first, *kept, "\U0001f9a9"])
    (folder / "vocab.json").write_text(json.dumps({token: i for i, token in enumerate(tokens)}))


def published(name, trained, folder, **settings):
    """A folder with the older files of a class, and its settings."""
    folder.mkdir()
    files = {
        "Camembert": {PIECES: "unigram"},
        "DebertaV2": {"spm.model": "deberta"},
        "M2M100": {PIECES: "bpe"},
        "Marian": {"source.spm": "unigram", "target.spm": "other"},
        "MBart": {PIECES: "unigram"},
        "MBart50": {PIECES: "unigram"},
        "Nllb": {PIECES: "bpe"},
    }
    for target, source in files.get(name, {}).items():
        shutil.copy(trained / source, folder / target)
    if name == "Marian":
        pieces = pieces_of(folder / "source.spm") + pieces_of(folder / "target.spm")
        write_vocabulary(folder, ["</s>", "<unk>", ">>fra<<", ">>cmn_Hans<<", "<pad>"], pieces)
    if name == "M2M100":
        write_vocabulary(folder, ["<s>", "<pad>", "</s>", "<unk>"], pieces_of(folder / PIECES))
    if name == "MPNet":
        words = (locate("bert-base-uncased") / "vocab.txt").read_text()
        (folder / "vocab.txt").write_text(f"<s>\n<pad>\n</s>\n<unk>\n{words}<mask>\n")
    config = {"tokenizer_class": f"{name}Tokenizer"} | settings
    (folder / "tokenizer_config.json").write_text(json.dumps(config))
    return folder


def compare_all(source, theirs):
    compare(source, theirs, documents(1500))
    compare_awkward(source, theirs, 300, any_character=theirs.has_offsets)
    texts = awkward.strings(41, 3, theirs.added, any_character=False)[1:]
    pairs = list(zip(texts[::2], texts[1::2], strict=True))
    wanted = theirs.tokenizer(pairs, padding="max_length", truncation=True, max_length=17)
    rows = encode(source, pairs, "--padding", "max_length", "--max-length", 17, key=None)
    assert rows[0].keys() == wanted.keys()
    for key in wanted:
        same(pairs, [row[key] for row in rows], wanted[key])


BOTH_FORMS = [
    ("Camembert", {}),
    ("DebertaV2", {}),
    ("MBart", {"src_lang": "ro_RO"}),
    ("MBart50", {}),
    ("MPNet", {}),
    ("Nllb", NLLB_CODES),
    ("Nllb", NLLB_CODES | {"legacy_behaviour": True, "src_lang": "fra_Latn"}),
]
CLASSES = [
    *((name, settings, use_fast) for name, settings in BOTH_FORMS for use_fast in (True, False)),
    ("DebertaV2", {"do_lower_case": True, "split_by_punct": True}, True),
    ("M2M100", {"additional_special_tokens": M2M_100_CODES, "src_lang": "zu"}, False),
    ("M2M100", {"language_codes": "wmt21"}, False),
    ("Marian", {}, False),
]


@pytest.mark.parametrize("saved", [False, True], ids=["older files", "saved"])
@pytest.mark.parametrize(("name", "settings", "use_fast"), CLASSES)
def test_classes(name, settings, use_fast, saved, trained, tmp_path):
    folder = published(name, trained, tmp_path / "published", **settings)
    if saved:
        Transformers(folder).tokenizer.save_pretrained(tmp_path / "saved")
        folder = tmp_path / "saved"
    compare_all(
        factory(tmp_path, folder, use_fast=use_fast), Transformers(folder, use_fast=use_fast)
    )


def test_marians_codes(trained, tmp_path):
    folder = published("Marian", trained, tmp_path / "published")
    codes = [">>fra<<", ">>cmn_Hans<<", ">>xyz<<", ">> a b <<", ">><<", ">>fra<", ">>fra<<>>fra<<"]
    texts = [
        f"{before}{code}{after}"
        for code in codes
        for before in ["", " ", "Tea ", "Tea</s>"]
        for after in ["", " The tea", "the \U0001f9a9 <<", "</s>"]
    ]
    compare(folder, Transformers(folder), texts)


@pytest.mark.parametrize(
    ("model_type", "name"),
    [
        ("camembert", "Camembert"),
        ("deberta-v2", "DebertaV2"),
        ("m2m_100", "M2M100"),
        ("marian", "Marian"),
        ("mbart", "MBart"),
        ("mpnet", "MPNet"),
    ],
)
def test_the_class_comes_from_the_model_type(model_type, name, trained, tmp_path):
    folder = published(name, trained, tmp_path / "published")
    (folder / "tokenizer_config.json").unlink()
    (folder / "config.json").write_text(json.dumps({"model_type": model_type}))
    compare(folder, Transformers(folder), awkward.strings(100, 6, any_character=False))


def test_nomic_bert_has_berts_class(tmp_path):
    """transformers knows this type only from version 5, which gives it that class."""
    shutil.copy(locate("bert-base-uncased") / "vocab.txt", tmp_path)
    (tmp_path / "config.json").write_text('{"model_type": "nomic_bert"}')
    compare(tmp_path, Transformers(locate("bert-base-uncased")), awkward.strings(100, 6))


@pytest.mark.parametrize(
    ("name", "settings", "saying"),
    [
        ("Marian", {"separate_vocabs": True}, "separate_vocabs"),
        ("M2M100", {"language_codes": "other"}, "language_codes"),
        ("MBart", {"src_lang": "en"}, 'src_lang is "en"'),
    ],
)
def test_refusals(name, settings, saying, trained, tmp_path):
    folder = published(name, trained, tmp_path / "published", **settings)
    fails("tokenize", folder, "Tea", saying=saying)


MPNET, DEBERTA = "sentence-transformers/all-mpnet-base-v2", "cross-encoder/nli-deberta-v3-small"


def downloaded(name):
    return Path(snapshot_download(name, allow_patterns=FILES))


@pytest.mark.parametrize("name", quick([MPNET, DEBERTA, "answerdotai/ModernBERT-base"], MPNET))
def test_published(name):
    compare_all(downloaded(name), Transformers(downloaded(name)))


@pytest.mark.exhaustive
def test_mpnets_older_files_alone(tmp_path):
    folder = without_json(downloaded(MPNET), tmp_path)
    compare_all(folder, Transformers(folder))


@pytest.mark.exhaustive
@pytest.mark.parametrize("name", ["MBart", "MBart50"])
def test_mbarts_own_pieces(name, tmp_path):
    """They are XLM-RoBERTa's."""
    (tmp_path / PIECES).symlink_to(locate("FacebookAI/xlm-roberta-base") / PIECES)
    (tmp_path / "tokenizer_config.json").write_text(f'{{"tokenizer_class": "{name}Tokenizer"}}')
    compare_all(tmp_path, Transformers(tmp_path))
