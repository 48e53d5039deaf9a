"""Small tokenizers. Each function writes one into a folder and returns it."""

import math
from collections import Counter

from tokenizers import (
    Tokenizer,
    decoders,
    models,
    normalizers,
    pre_tokenizers,
    processors,
    trainers,
)

from checkpoints import write_json

SIZE = 301

CORPUS = [
    "The kettle is on the stove, and the tea is in the tin beside the window.",
    "The shop shuts at noon. Then the baker walks home along the river in the rain.",
    "Two dogs play in the snow while their owner reads the paper on the steps.",
    "Is there anything in the garden that the birds have not eaten this winter?",
    "Zwei Hunde spielen im Schnee, und die Kinder sehen ihnen aus der Küche zu.",
    "def total(items):\n    return sum(item.price for item in items)  # 12 in all\n",
    "使用python编写快速排序代码",
]

CHAT_TEMPLATE = (
    "{{ bos_token }}{% for message in messages %}"
    "{{ message.role }}: {{ message.content }}{{ eos_token }}\n{% endfor %}"
    "{% if add_generation_prompt %}assistant:{% endif %}"
)


def byte_level(special_tokens):
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=SIZE,
        special_tokens=special_tokens,
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    tokenizer.train_from_iterator(CORPUS, trainer)
    return tokenizer


def save(tokenizer, folder, **config):
    tokenizer.save(str(folder / "tokenizer.json"), pretty=False)
    write_json(folder / "tokenizer_config.json", config)
    return tokenizer


def gpt2(folder):
    """Byte-level BPE whose id 0 is <|endoftext|>."""
    return save(byte_level(["<|endoftext|>"]), folder, tokenizer_class="GPT2Tokenizer")


def gpt2_without_json(folder):
    """The same, as only vocab.json and merges.txt."""
    tokenizer = byte_level(["<|endoftext|>"])
    tokenizer.model.save(str(folder))
    return tokenizer


def llama(folder):
    """Byte-level BPE with a chat template. Id 0 is </s>, and id 1, <s>, begins each text."""
    tokenizer = byte_level(["</s>", "<s>"])
    tokenizer.post_processor = processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", 1)])
    return save(
        tokenizer,
        folder,
        tokenizer_class="PreTrainedTokenizerFast",
        bos_token="<s>",
        eos_token="</s>",
        chat_template=CHAT_TEMPLATE,
    )


T5_SIZE = 101


def t5(folder):
    """Unigram, with <pad>, </s> and <unk> first. Each text ends in </s>."""
    text = " ".join(["", *CORPUS[:5], "translate English to German: French"]).replace(" ", "▁")
    pairs = Counter(text[i : i + 2] for i in range(len(text) - 1) if text[i + 1] != "▁")
    counts = [*Counter(text).items(), *pairs.most_common()][: T5_SIZE - 3]
    pieces = [(piece, round(math.log(count / len(text)), 3)) for piece, count in counts]
    special = ["<pad>", "</s>", "<unk>"]
    tokenizer = Tokenizer(models.Unigram([(piece, 0.0) for piece in special] + pieces, unk_id=2))
    tokenizer.add_special_tokens(special)
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace()
    tokenizer.decoder = decoders.Metaspace()
    tokenizer.post_processor = processors.TemplateProcessing(
        "$A </s>", special_tokens=[("</s>", 1)]
    )
    return save(
        tokenizer,
        folder,
        tokenizer_class="PreTrainedTokenizerFast",
        pad_token="<pad>",
        eos_token="</s>",
        unk_token="<unk>",
    )


BERT_SIZE = 103


def bert(folder):
    """Cased WordPiece, with [PAD] first. A pair's second text has the token type 1."""
    special = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
    text = " ".join(CORPUS[:4])
    letters = sorted(set(text) - {" "})
    words = [word for word, _ in Counter(text.split()).most_common() if word[1:].isalpha()]
    pieces = [*special, *letters, *(f"##{letter}" for letter in letters), *words][:BERT_SIZE]
    vocabulary = {piece: number for number, piece in enumerate(pieces)}
    tokenizer = Tokenizer(models.WordPiece(vocabulary, unk_token="[UNK]"))
    tokenizer.add_special_tokens(special)
    tokenizer.normalizer = normalizers.BertNormalizer(lowercase=False)
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    tokenizer.post_processor = processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
    tokenizer.decoder = decoders.WordPiece()
    return save(tokenizer, folder, tokenizer_class="BertTokenizer", do_lower_case=False)
