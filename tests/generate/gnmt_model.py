"""GNMT v2 in PyTorch: the reference for the tiny checkpoint, and the benchmark's peer.

tests/parity/models/test_gnmt_model.py checks it against the outputs of NVIDIA's own code.
"""

from collections.abc import Callable, Sequence
from pathlib import Path

import torch
from torch import Tensor, nn

START, END = 2, 3
SPECIAL = ["<pad>", "<unk>", "<s>", "<\\s>"]


class Encoder(nn.Module):
    def __init__(self, vocabulary: int, width: int, layers: int) -> None:
        super().__init__()
        self.embedder = nn.Embedding(vocabulary, width)
        self.rnn_layers = nn.ModuleList(
            nn.LSTM(2 * width if i == 1 else width, width, bidirectional=i == 0)
            for i in range(layers)
        )

    def both_ways(self, x: Tensor, lengths: Tensor) -> Tensor:
        packed = nn.utils.rnn.pack_padded_sequence(x, lengths)
        return nn.utils.rnn.pad_packed_sequence(self.rnn_layers[0](packed)[0])[0]

    def forward(self, ids: Tensor, lengths: Tensor) -> Tensor:
        """Takes rows × tokens, longest first, and gives rows × tokens × width."""
        x = self.both_ways(self.embedder(ids.T), lengths)
        for i, layer in enumerate(self.rnn_layers[1:]):
            x = layer(x)[0] + x if i else layer(x)[0]
        return x.transpose(0, 1)


class Attention(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.linear_q = nn.Linear(width, width, bias=False)
        self.linear_k = nn.Linear(width, width, bias=False)
        self.linear_att = nn.Parameter(torch.ones(width))
        self.normalize_scalar = nn.Parameter(torch.ones(1))
        self.normalize_bias = nn.Parameter(torch.zeros(width))

    def forward(self, queries: Tensor, keys: Tensor, mask: Tensor) -> Tensor:
        direction = self.linear_att / self.linear_att.norm() * self.normalize_scalar
        scores = torch.tanh(self.linear_q(queries)[:, :, None] + keys[:, None]) @ direction
        return (scores + mask[:, None]).softmax(-1)


class Decoder(nn.Module):
    def __init__(self, vocabulary: int, width: int, layers: int) -> None:
        super().__init__()
        self.embedder = nn.Embedding(vocabulary, width)
        self.att_rnn = nn.ModuleDict({"rnn": nn.LSTM(width, width), "attn": Attention(width)})
        self.rnn_layers = nn.ModuleList(nn.LSTM(2 * width, width) for _ in range(layers - 1))
        self.classifier = nn.ModuleDict({"classifier": nn.Linear(width, vocabulary)})

    def forward(
        self, tokens: Tensor, state: Tensor, memory: Tensor, keys: Tensor, mask: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """One step of rows × beams tokens. Gives log-probabilities, attention and the new state,
        which is (2 × layers) × (rows × beams) × width."""
        states: list[Tensor] = []

        def recur(layer: nn.Module, x: Tensor) -> Tensor:
            hidden, cell = state[len(states)][None], state[len(states) + 1][None]
            output, both = layer(x.flatten(0, 1)[None], (hidden, cell))
            states.extend(both)
            return output.reshape(x.shape[0], x.shape[1], -1)

        x = recur(self.att_rnn["rnn"], self.embedder(tokens))
        attention = self.att_rnn["attn"](x, keys, mask)
        context = attention @ memory
        for i, layer in enumerate(self.rnn_layers):
            output = recur(layer, torch.cat([x, context], -1))
            x = output + x if i else output
        logits = self.classifier["classifier"](x)
        return logits.log_softmax(-1), attention, torch.cat(states)


class GNMT(nn.Module):
    def __init__(self, vocabulary: int, width: int, layers: int) -> None:
        super().__init__()
        self.config = {"hidden_size": width, "num_layers": layers}
        self.encoder = Encoder(vocabulary, width, layers)
        self.decoder = Decoder(vocabulary, width, layers)

    def encode(self, ids: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        memory, attention = self.encoder(ids, lengths), self.decoder.att_rnn["attn"]
        return memory, attention.linear_k(memory) + attention.normalize_bias

    def step(self, beams: int, *inputs: Tensor) -> tuple[Tensor, ...]:
        """The best log-probabilities of each beam, their ids, the attention and the state."""
        logprobs, attention, state = self.decoder(*inputs)
        return *logprobs.topk(beams), attention, state


class BPE:
    """What a checkpoint keeps of subword-nmt's class."""

    def __init__(self, merges: Sequence[tuple[str, str]]) -> None:
        self.version = (0, 2)
        self.bpe_codes = {pair: rank for rank, pair in enumerate(merges)}


def save(
    model: GNMT, path: Path, words: Sequence[str], merges: Sequence[tuple[str, str]] = ()
) -> None:
    """`words` follow the special tokens."""
    tokenizer = {
        "lang": {"src": "en", "tgt": "de"},
        "separator": "@@",
        "idx2tok": dict(enumerate([*SPECIAL, *words])),
        "bpe": BPE(merges),
    }
    saved = {"state_dict": model.state_dict(), "model_config": model.config, "tokenizer": tokenizer}
    torch.save(saved, path)


def search(
    encode: Callable[..., Sequence[Tensor]],
    step: Callable[..., Sequence[Tensor]],
    sources: Sequence[Sequence[int]],
    layers: int,
    beams: int,
    max_length: int = 80,
) -> list[list[int]]:
    """NVIDIA's beam search, over sources that come longest first. Finished rows leave the batch."""
    lengths = torch.tensor([len(source) for source in sources])
    ids = nn.utils.rnn.pad_sequence([torch.tensor(source) for source in sources], batch_first=True)
    memory, keys = encode(ids, lengths)
    mask = torch.where(torch.arange(ids.shape[1]) < lengths[:, None], 0.0, -65504.0)
    rows = torch.arange(len(sources))
    paths = torch.full((len(rows), 1, 1), START)
    scores = torch.zeros(len(rows), 1)
    coverage = torch.zeros(len(rows), beams, ids.shape[1])
    state = memory.new_zeros(2 * layers, len(rows), memory.shape[2])
    answers: dict[int, list[int]] = {}

    while len(rows) and paths.shape[2] < max_length:
        ended = paths[:, :, -1] == END
        logprobs, words, attention, state = step(paths[:, :, -1], state, memory, keys, mask)
        # Coverage stays with the slot, whichever hypothesis moves into it.
        coverage += attention * ~ended[:, :, None]
        logprobs[ended], words[ended] = logprobs.new_tensor([0] + [-torch.inf] * (beams - 1)), END
        scores, chosen = (scores[:, :, None] + logprobs).flatten(1).topk(beams)
        parents = chosen // beams + torch.arange(len(rows))[:, None] * paths.shape[1]
        words = words.flatten(1).gather(1, chosen)
        paths = torch.cat([paths.flatten(0, 1)[parents], words[:, :, None]], 2)

        done = (paths[:, :, -1] == END).all(1) & (paths.shape[2] < max_length)
        for row in done.nonzero()[:, 0]:
            length = (paths[row] != END).sum(1) + 1
            paid = coverage[row].clamp(max=1).log().nan_to_num(neginf=0).sum(1)
            final = scores[row] / ((5 + length) / 6) ** 0.6 + 0.1 * paid
            answers[int(rows[row])] = paths[row, final.argmax(), 1:].tolist()
        state = state[:, parents[~done].flatten()]
        if done.any():
            rows, paths, scores, coverage, memory, keys, mask = (
                each[~done] for each in (rows, paths, scores, coverage, memory, keys, mask)
            )
    answers |= dict(zip(rows.tolist(), paths[:, 0, 1:].tolist(), strict=True))
    ordered = [answers[row] for row in range(len(sources))]
    return [path[: path.index(END) + 1] if END in path else path for path in ordered]


def translate(
    model: GNMT, sources: Sequence[Sequence[int]], beams: int, max_length: int = 80
) -> list[list[int]]:
    order = sorted(range(len(sources)), key=lambda row: -len(sources[row]))
    found = search(
        model.encode,
        lambda *inputs: model.step(beams, *inputs),
        [sources[row] for row in order],
        model.config["num_layers"],
        beams,
        max_length,
    )
    return [path for _, path in sorted(zip(order, found, strict=True))]
