"""T5-small, the shape of opus-mt and a full-size GNMT on newstest2014, with beam search.

T5 runs beside CTranslate2 and PyTorch, and opus-mt beside CTranslate2. That has no LSTM, so GNMT
runs beside ONNX Runtime, OpenVINO and PyTorch, under one search.
"""

import difflib
import re
import statistics
from collections.abc import Callable, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any

from bench import common, peers
from tests.generate import gnmt_model

# isort: split
import ctranslate2
import tokenizers
import torch
import transformers

Answers = Callable[[], list[Any]]
Batches = Sequence[Sequence[peers.Ids]]

BATCH = 32
T5 = "google-t5/t5-small"
T5_PREFIX = "translate English to German: "
T5_BEAMS, T5_LENGTH, T5_END = 4, 200, 1
OPUS_WORDS, OPUS_BEAMS, OPUS_LENGTH = 58101, 4, 30
OPUS_END, OPUS_PAD = 0, OPUS_WORDS - 1
OPUS_SHAPE: dict[str, Any] = {
    "vocab_size": OPUS_WORDS,
    "d_model": 512,
    "activation_function": "swish",
    "scale_embedding": True,
    "max_position_embeddings": 512,
    "forced_eos_token_id": None,
    **{f"{side}_layers": 6 for side in ("encoder", "decoder")},
    **{f"{side}_attention_heads": 8 for side in ("encoder", "decoder")},
    **{f"{side}_ffn_dim": 2048 for side in ("encoder", "decoder")},
}
GNMT_WORDS, GNMT_WIDTH, GNMT_LAYERS = 32320, 1024, 4
GNMT_BEAMS, GNMT_LENGTH = 5, 30
GNMT_AXES = {"gnmt-encoder": [[0, 1], [0]], "gnmt-step": [[0, 1], [1], [0, 1], [0, 1], [0, 1]]}


def newstest(prefix: str) -> list[list[int]]:
    lines = common.test_data("newstest2014", "newstest2014.en").read_text().split("\n")[:-1]
    tokenizer = transformers.AutoTokenizer.from_pretrained(common.pulled(T5))
    return list(tokenizer([prefix + line for line in lines])["input_ids"])


def similarity(answers: Sequence[Any], exact: Sequence[Any]) -> float:
    pairs = zip(answers, exact, strict=True)
    return statistics.mean(difflib.SequenceMatcher(None, a, b).ratio() for a, b in pairs)


def ctranslate2_runner(
    name: str,
    folder: Path,
    rows: Sequence[peers.Ids],
    beams: int,
    length: int,
    threads: int,
    precision: str,
) -> Answers:
    """`length` counts the start token."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    converter = ctranslate2.converters.TransformersConverter(str(folder))
    translator = ctranslate2.Translator(
        str(common.cached(f"{name}-ctranslate2", lambda made: converter.convert(str(made)))),
        compute_type="int8" if precision == "int8" else "float32",
        inter_threads=threads,
        intra_threads=1,
    )
    sources = [tokenizer.convert_ids_to_tokens(row) for row in rows]

    def answers() -> list[Any]:
        results = translator.translate_batch(
            sources,
            max_batch_size=BATCH,
            beam_size=beams,
            max_decoding_length=length - 1,
            return_end_token=True,
        )
        return [tokenizer.convert_tokens_to_ids(each.hypotheses[0]) for each in results]

    return answers


def t5(threads: int, every: int) -> peers.Work:
    folder = common.pulled(T5)
    model = transformers.T5ForConditionalGeneration.from_pretrained(folder)
    batches = peers.sorted_batches(newstest(T5_PREFIX), BATCH, every)
    rows = [row for batch in batches for row in batch]

    with_ctranslate2 = partial(ctranslate2_runner, "t5", folder, rows, T5_BEAMS, T5_LENGTH, threads)

    def with_pytorch(precision: str) -> Answers:
        chosen = peers.quantized(model) if precision == "int8" else model

        def translate(batch: Sequence[peers.Ids]) -> list[list[int]]:
            ids, mask = peers.padded(batch)
            settings = {"num_beams": T5_BEAMS, "max_length": T5_LENGTH, "early_stopping": True}
            found = chosen.generate(ids, attention_mask=mask, **settings)[:, 1:].tolist()
            return [row[: row.index(T5_END) + 1] if T5_END in row else row for row in found]

        return partial(peers.each_batch, translate, batches, 1, threads)

    both: dict[str, Callable[[str], Answers]] = {
        "CTranslate2": with_ctranslate2,
        "PyTorch": with_pytorch,
    }
    return peers.Work(
        name=f"T5-small, {T5_BEAMS} beams",
        model=folder,
        rows=rows,
        command="translate",
        key="ids",
        settings={"beams": T5_BEAMS, "max_length": T5_LENGTH, "early_stopping": True},
        runs=1,
        agreement=similarity,
        least_agreement={"exact": 0.97, "int8": 0.8},
        peers={"exact": both, "int8": both},
    )


def write_random_opus(folder: Path) -> None:
    """As in the published models, the start token is a banned <pad> whose embedding is 0. It never
    ends a translation. The tokenizer is there for CTranslate2's converter."""
    torch.manual_seed(0)
    model = transformers.MarianMTModel(transformers.MarianConfig(**OPUS_SHAPE))
    for name, matrix in model.named_parameters():
        if matrix.dim() == 2 and "positions" not in name:
            matrix.normal_(0, 1 / matrix.shape[1] ** 0.5)
    model.get_input_embeddings().weight[OPUS_PAD] = 0
    model.final_logits_bias[0, [OPUS_END, OPUS_PAD]] = -100
    model.generation_config.bad_words_ids = [[OPUS_PAD]]
    model.save_pretrained(folder)
    words = ["</s>", "<unk>", *(f"w{number}" for number in range(2, OPUS_PAD)), "<pad>"]
    vocabulary = tokenizers.models.WordLevel({word: i for i, word in enumerate(words)}, "<unk>")
    transformers.TokenizersBackend(
        tokenizer_object=tokenizers.Tokenizer(vocabulary), eos_token="</s>", unk_token="<unk>"
    ).save_pretrained(folder)


def opus(threads: int, every: int) -> peers.Work:
    folder = common.cached("opus-mt", write_random_opus)
    sources = [[*ids[:-1], OPUS_END] for ids in newstest("")]
    rows = [row for batch in peers.sorted_batches(sources, BATCH, every) for row in batch]
    runner = partial(ctranslate2_runner, "opus-mt", folder, rows, OPUS_BEAMS, OPUS_LENGTH, threads)
    return peers.Work(
        name=f"opus-mt's shape, {OPUS_BEAMS} beams",
        model=folder,
        rows=rows,
        command="translate",
        key="ids",
        settings={"beams": OPUS_BEAMS, "max_length": OPUS_LENGTH},
        runs=1,
        agreement=similarity,
        least_agreement={"exact": 0.97, "int8": 0.8},
        peers={precision: {"CTranslate2": runner} for precision in ("exact", "int8")},
    )


def random_gnmt() -> gnmt_model.GNMT:
    """Its weights are large enough that few choices are near ties. It never ends a translation."""
    torch.manual_seed(0)
    model = gnmt_model.GNMT(GNMT_WORDS, GNMT_WIDTH, GNMT_LAYERS)
    for name, matrix in model.named_parameters():
        if matrix.dim() == 2 and "embedder" not in name:
            matrix.normal_(0, 2 / matrix.shape[1] ** 0.5)
    model.decoder.classifier["classifier"].bias[gnmt_model.END] = -100
    return model


class FusedCell(torch.nn.Module):
    """One step of an LSTM as one matmul, which every peer can quantize."""

    def __init__(self, lstm: Any) -> None:
        super().__init__()
        weight = torch.cat([lstm.weight_ih_l0, lstm.weight_hh_l0], 1)
        self.gates = torch.nn.Linear(*reversed(weight.shape))
        self.gates.load_state_dict({"weight": weight, "bias": lstm.bias_ih_l0 + lstm.bias_hh_l0})

    def forward(self, x: torch.Tensor, state: Sequence[torch.Tensor]) -> Any:
        gates = self.gates(torch.cat([x, state[0]], -1))
        admit, keep, candidate, show = gates.split(GNMT_WIDTH, -1)
        cell = keep.sigmoid() * state[1] + admit.sigmoid() * candidate.tanh()
        hidden = show.sigmoid() * cell.tanh()
        return hidden, (hidden, cell)


class UnpackedEncoder(gnmt_model.Encoder):
    """Turns each row round for the backward LSTM. Exported with packed rows, OpenVINO's would begin
    in the padding."""

    def __init__(self, packed: gnmt_model.Encoder) -> None:
        torch.nn.Module.__init__(self)
        self.embedder, self.rnn_layers = packed.embedder, packed.rnn_layers
        self.ahead, self.back = (torch.nn.LSTM(GNMT_WIDTH, GNMT_WIDTH) for _ in range(2))
        stored = self.rnn_layers[0].state_dict()
        for lstm, ending in [(self.ahead, ""), (self.back, "_reverse")]:
            lstm.load_state_dict({name: stored[name + ending] for name in lstm.state_dict()})

    def both_ways(self, x: torch.Tensor, lengths: torch.Tensor) -> torch.Tensor:
        places = torch.arange(x.shape[0])[:, None]
        turned = torch.where(places < lengths, lengths - 1 - places, places)[..., None].expand_as(x)
        backward = self.back(x.gather(0, turned))[0].gather(0, turned)
        return torch.cat([self.ahead(x)[0], backward], -1)


def gnmt(threads: int, every: int) -> peers.Work:
    model = random_gnmt()
    words = [f"w{number}" for number in range(len(gnmt_model.SPECIAL), GNMT_WORDS)]
    path = common.cached("gnmt.pth", lambda made: gnmt_model.save(model, made, words))
    model.encoder, decoder = UnpackedEncoder(model.encoder), model.decoder
    decoder.att_rnn["rnn"] = FusedCell(decoder.att_rnn["rnn"])
    decoder.rnn_layers = torch.nn.ModuleList(map(FusedCell, decoder.rnn_layers))
    sources = [[gnmt_model.START, *ids[:-1], gnmt_model.END] for ids in newstest("")]
    batches = peers.sorted_batches(sources, BATCH, 2 * every)
    rows = [row for batch in batches for row in batch]

    def search(encode: peers.Network, step: peers.Network, batch: Any) -> list[list[int]]:
        return gnmt_model.search(encode, step, batch, GNMT_LAYERS, GNMT_BEAMS, GNMT_LENGTH)

    def runner(encode: peers.Network, step: peers.Network) -> Answers:
        return partial(peers.each_batch, partial(search, encode, step), batches, 1, threads)

    networks: dict[str, peers.Network] = {
        "gnmt-encoder": model.encode,
        "gnmt-step": partial(model.step, GNMT_BEAMS),
    }

    @cache
    def examples() -> dict[str, list[Sequence[torch.Tensor]]]:
        """What each network is given in a small search."""
        seen: dict[str, list[Sequence[torch.Tensor]]] = {name: [] for name in networks}

        def watch(name: str, *inputs: torch.Tensor) -> Sequence[torch.Tensor]:
            seen[name].append(inputs)
            return networks[name](*inputs)

        search(partial(watch, "gnmt-encoder"), partial(watch, "gnmt-step"), rows[::16])
        return seen

    def graph(name: str) -> Path:
        return peers.export(
            name, model, networks[name], lambda: examples()[name][-1], GNMT_AXES[name]
        )

    def calibrated(name: str) -> Path:
        return peers.calibrated(graph(name), lambda: examples()[name][::4])

    def with_onnx_runtime(precision: str) -> Answers:
        return runner(*(peers.onnx_runtime(graph(name), precision, threads) for name in networks))

    def with_openvino(precision: str) -> Answers:
        paths = map(calibrated if precision == "int8" else graph, networks)
        return runner(*(peers.open_vino(path, precision, threads, 1) for path in paths))

    def with_pytorch(precision: str) -> Answers:
        chosen = peers.quantized(model) if precision == "int8" else model
        return runner(chosen.encode, partial(chosen.step, GNMT_BEAMS))

    three = {"ONNX Runtime": with_onnx_runtime, "OpenVINO": with_openvino, "PyTorch": with_pytorch}
    return peers.Work(
        name=f"GNMT, {GNMT_BEAMS} beams",
        model=path,
        rows=rows,
        command="translate",
        key="ids",
        settings={"beams": GNMT_BEAMS, "max_length": GNMT_LENGTH},
        runs=1,
        agreement=similarity,
        least_agreement={"exact": 0.97, "int8": 0},  # on random weights, any rounding parts them
        peers={"exact": three, "int8": three},
    )


def main() -> None:
    parser = common.parser(__doc__)
    parser.add_argument(
        "--every",
        type=int,
        default=24,
        help="take one batch in this many for T5 and opus-mt, and half as many for GNMT",
    )
    options = parser.parse_args()
    transformers.logging.set_verbosity_error()
    for make in (t5, opus, gnmt):
        if re.search(options.part, section := f"translation-{make.__name__}"):
            peers.publish(section, [make(options.threads, options.every)], options)


if __name__ == "__main__":
    main()
