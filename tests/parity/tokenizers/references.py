"""The reference for each kind of tokenizer, behind one interface."""

import base64
import functools
import os
import sysconfig
from pathlib import Path
from unittest import mock

import sentencepiece
import tiktoken
import transformers
from huggingface_hub import snapshot_download
from tiktoken_ext import openai_public

import harness

os.environ["TOKENIZERS_PARALLELISM"] = "false"
transformers.logging.set_verbosity_error()

FOLDERS = [
    "albert", "bert-base-cased", "bert-base-uncased", "bert-chinese", "byt5", "cl100k_base", "clip",
    "falcon", "gpt2", "llama2", "llava-llama3", "mistral-v0.1", "mistral-v0.3", "mpt", "o200k_base",
    "phi-3", "qwen2.5", "roberta", "starcoder", "starcoder2", "t5", "xlnet",
]  # fmt: skip
HUB = [
    "google-bert/bert-base-multilingual-cased",
    "FacebookAI/xlm-roberta-base",
    "FacebookAI/roberta-base",
    "google/flan-t5-small",
    "facebook/bart-large-cnn",
]
FILES = ["config.json", "token*", "*_tokens*.json", "vocab.*", "merges.txt", "*.model"]


class Transformers:
    def __init__(self, path, **options):
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(path, **options)
        self.added = list(self.tokenizer.get_added_vocab())
        self.size = len(self.tokenizer)
        self.has_offsets = self.tokenizer.is_fast

    def encode(self, texts):
        if not self.tokenizer.is_fast:
            return [self.tokenizer.encode(text) for text in texts]
        self.tokenizer("")  # switches off the padding and truncation of tokenizer.json
        return [row.ids for row in self.tokenizer.backend_tokenizer.encode_batch_fast(texts)]

    def offsets(self, texts):
        rows = self.tokenizer(texts, return_offsets_mapping=True)["offset_mapping"]
        return [[list(offsets) for offsets in row] for row in rows]

    def decode(self, rows, skip=False):
        return self.tokenizer.batch_decode(rows, skip_special_tokens=skip)


class Tiktoken:
    has_offsets = False

    def __init__(self, path):
        lines = (line.split() for line in path.read_text().splitlines())
        ranks = {base64.b64decode(token): int(rank) for token, rank in lines}
        with mock.patch.object(openai_public, "load_tiktoken_bpe", return_value=ranks):
            settings = openai_public.ENCODING_CONSTRUCTORS[path.stem]()
        self.encoding = tiktoken.Encoding(**settings)
        self.added = list(settings["special_tokens"])
        self.size = len(ranks)

    def encode(self, texts):
        return [self.encoding.encode(text, allowed_special="all") for text in texts]

    def decode(self, rows, skip=False):
        return [self.encoding.decode([i for i in ids if not skip or i < self.size]) for ids in rows]


class SentencePiece:
    has_offsets = False

    def __init__(self, path):
        self.model = sentencepiece.SentencePieceProcessor(str(path))
        self.size = len(self.model)
        self.added = [self.model.id_to_piece(i) for i in range(min(self.size, 1000))]

    def encode(self, texts):
        return self.model.encode(texts, num_threads=1)

    def decode(self, rows, skip=False):
        # The library can't skip. transformers drops the ids first, which joins the bytes around.
        kept = [[i for i in ids if not (skip and self.is_special(i))] for ids in rows]
        return [self.model.decode(ids) for ids in kept]

    def is_special(self, token_id):
        return self.model.is_unknown(token_id) or self.model.is_control(token_id)


def locate(name):
    if name in HUB:
        return Path(snapshot_download(name, allow_patterns=FILES))
    return harness.data("tokenizers", name)


def without_json(path, folder):
    """A folder of links to all the files but tokenizer.json."""
    for file in path.iterdir():
        if file.name != "tokenizer.json":
            (folder / file.name).symlink_to(file)
    return folder


@functools.lru_cache(2)
def reference(path):
    if path.suffix == ".model":
        return SentencePiece(path)
    ranks = list(path.glob("*.tiktoken"))
    return Tiktoken(ranks[0]) if ranks else Transformers(path)


@functools.cache
def documents(size=None):
    """The test texts and 3 MB of source code, or `size` characters from the middle of each."""
    paths = sorted(set(harness.data("text").glob("*.txt")) - {harness.data("text", "SOURCES.txt")})
    texts = [path.read_bytes().decode() for path in paths]
    sources = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
    texts.append("".join(path.read_text() for path in sources)[:2_000_000])
    sources = sorted((harness.ROOT / "src").rglob("*.c"))
    texts.append("".join(path.read_text() for path in sources)[:1_000_000])
    return [text[len(text) // 2 :][:size] for text in texts] if size else texts
