"""loquo and its peers behind one interface, each called in its fastest way from Python."""

import ctypes
import itertools
import json
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from bench import common


@dataclass(frozen=True)
class Files:
    """One tokenizer, in the forms that the contenders read."""

    json: Path
    pieces: Path | None = None  # for sentencepiece
    pattern: str | None = None  # for tiktoken


@dataclass(frozen=True)
class Loaded:
    """Only `encode` is timed. `prepare` makes its argument, and `ids` reads its result."""

    encode: Callable[[Any], Any]
    ids: Callable[[Any], Iterable[int]] = itertools.chain.from_iterable
    prepare: Callable[[Sequence[str]], Any] = list


class Text(ctypes.Structure):
    _fields_ = (("data", ctypes.c_char_p), ("size", ctypes.c_size_t))


class Row(ctypes.Structure):
    _fields_ = (
        ("count", ctypes.c_size_t),
        ("others", ctypes.c_size_t * 2),
        ("ids", ctypes.POINTER(ctypes.c_int32)),
    )


class EncodeOptions(ctypes.Structure):
    _fields_ = (("size", ctypes.c_size_t), ("add_special_tokens", ctypes.c_bool))


def loquo() -> Callable[[Files, int], Loaded]:
    library = ctypes.CDLL(str(common.ROOT / "build" / "libloquo.so"))
    library.lq_encoder_row.restype = ctypes.POINTER(Row)
    options = ctypes.byref(EncodeOptions(ctypes.sizeof(EncodeOptions), False))
    size = ctypes.c_size_t

    def check(status: int) -> None:
        if status:
            raise RuntimeError(f"libloquo gave status {status}")

    def load(files: Files, threads: int) -> Loaded:
        tokenizer, encoder = ctypes.c_void_p(), ctypes.c_void_p()
        check(library.lq_tokenizer_open(bytes(files.json), None, ctypes.byref(tokenizer), None))
        check(library.lq_encoder_open(tokenizer, size(threads), ctypes.byref(encoder), None))

        def prepare(texts: Sequence[str]) -> Any:
            encoded = [text.encode() for text in texts]
            return (Text * len(texts))(*(Text(data, len(data)) for data in encoded))

        def encode(texts: Any) -> int:
            check(library.lq_encode(encoder, texts, None, size(len(texts)), options, None))
            return len(texts)

        def ids(count: int) -> Iterable[int]:
            for index in range(count):
                row = library.lq_encoder_row(encoder, size(index)).contents
                yield from row.ids[: row.count]

        return Loaded(encode, ids, prepare)

    return load


def ids_of_each(rows: Iterable[Any]) -> Iterable[int]:
    return (token for row in rows for token in row.ids)


def tokenizers() -> Callable[[Files, int], Loaded]:
    from tokenizers import Tokenizer

    def load(files: Files, _: int) -> Loaded:
        peer = Tokenizer.from_file(str(files.json))
        return Loaded(
            lambda texts: peer.encode_batch_fast(texts, add_special_tokens=False), ids_of_each
        )

    return load


def sentencepiece() -> Callable[[Files, int], Loaded]:
    from sentencepiece import SentencePieceProcessor

    def load(files: Files, threads: int) -> Loaded:
        if not files.pieces:
            raise ValueError("no SentencePiece model")
        peer = SentencePieceProcessor(str(files.pieces), num_threads=threads)
        return Loaded(peer.encode)

    return load


def tiktoken() -> Callable[[Files, int], Loaded]:
    from tiktoken import Encoding

    printable = [*range(33, 127), *range(161, 173), *range(174, 256)]
    hidden = [byte for byte in range(256) if byte not in printable]
    bytes_of = {256 + index: byte for index, byte in enumerate(hidden)}

    def load(files: Files, _: int) -> Loaded:
        if not files.pattern:
            raise ValueError("not a byte-level tokenizer")
        vocabulary = json.loads(files.json.read_text())["model"]["vocab"]
        ranks = {token.translate(bytes_of).encode("latin-1"): i for token, i in vocabulary.items()}
        peer = Encoding("", pat_str=files.pattern, mergeable_ranks=ranks, special_tokens={})
        return Loaded(lambda texts: [peer.encode_to_numpy(text) for text in texts])

    return load


def gigatoken() -> Callable[[Files, int], Loaded]:
    from gigatoken import Tokenizer

    import awkward

    def load(files: Files, threads: int) -> Loaded:
        peer = Tokenizer.from_json(files.json.read_bytes())
        return Loaded(
            lambda texts: peer.encode_batch(texts, parallel=threads > 1),
            lambda rows: awkward.to_numpy(awkward.flatten(rows)),
            lambda texts: [text.encode() for text in texts],
        )

    return load


def snaptokens() -> Callable[[Files, int], Loaded]:
    from snaptokens import Tokenizer

    def load(files: Files, _: int) -> Loaded:
        peer = Tokenizer.from_file(str(files.json))
        return Loaded(peer.encode_batch_flat, lambda flat: np.frombuffer(flat[0], np.uint32))

    return load


def tokie() -> Callable[[Files, int], Loaded]:
    from tokie import Tokenizer

    def load(files: Files, _: int) -> Loaded:
        peer = Tokenizer.from_json(str(files.json))
        return Loaded(
            lambda texts: peer.encode_batch_flat(texts, add_special_tokens=False),
            lambda flat: flat[0],
        )

    return load


CONTENDERS = [tokenizers, loquo, gigatoken, snaptokens, tokie, tiktoken, sentencepiece]
