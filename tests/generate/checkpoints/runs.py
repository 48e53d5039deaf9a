"""What transformers gives for a row, as the keys of loquo's --json result."""

import random

import torch

from checkpoints import Run

# A fixture must not hang on a choice that rounding could turn.
SMALLEST_MARGIN = 5e-5


def rounded(tensor):
    return tensor.double().round(decimals=6).tolist()


def random_rows(lengths, vocabulary):
    """Rows of ids that leave out the first few, which are special."""
    draw = random.Random(0)
    return [{"input_ids": draw.choices(range(3, vocabulary), k=length)} for length in lengths]


def text_rows(*texts):
    return [{"text": text} for text in texts]


def input_ids(tokenizer, row):
    return row["input_ids"] if "input_ids" in row else tokenizer.encode(row["text"]).ids


def logprobs(logits, ids):
    return rounded(logits.log_softmax(-1).gather(-1, torch.tensor(ids, dtype=int)[:, None])[:, 0])


def score(rows):
    def expect(model, tokenizer, row):
        ids = input_ids(tokenizer, row)
        logits = model(torch.tensor([ids])).logits[0, :-1]
        return {"ids": ids, "logprobs": logprobs(logits, ids[1:])}

    return Run("score", [], rows, expect)


def search(model, tokenizer, row, **settings):
    """Calls generate. Returns its output, and the result's `ids` and `text`."""
    prompt = torch.tensor([input_ids(tokenizer, row)])
    output = model.generate(
        prompt,
        attention_mask=torch.ones_like(prompt),
        do_sample=False,
        return_dict_in_generate=True,
        **settings,
    )
    start = 1 if model.config.is_encoder_decoder else prompt.shape[1]
    ids = output.sequences[0, start:].tolist()
    return output, {"ids": ids} | ({"text": tokenizer.decode(ids)} if tokenizer else {})


def greedy(rows, *options, **settings):
    """Greedy generation. `options` are loquo's words for generate's `settings`."""

    def expect(model, tokenizer, row):
        output, result = search(
            model, tokenizer, row, output_logits=True, output_scores=True, **settings
        )
        best = torch.cat(output.scores).topk(2).values
        assert (best[:, 0] - best[:, 1]).min() > SMALLEST_MARGIN, "a near tie: change the seed"
        ends = settings.get("eos_token_id", model.generation_config.eos_token_id)
        stopped = torch.isin(torch.tensor(result["ids"][-1]), torch.tensor(ends))
        return result | {
            "logprobs": logprobs(torch.cat(output.logits), result["ids"]),
            "finish_reason": "stop" if stopped else "length",
        }

    return Run("generate", ["--greedy", *options], rows, expect)


def greedy_to(length, rows, *options, **settings):
    """Greedy generation past any end token, until each row holds `length` tokens."""
    options = ["--ignore-eos", "--max-length", length, *options]
    return greedy(rows, *options, max_length=length, eos_token_id=[2**20], **settings)


def beams(rows, *options, **settings):
    """Beam search. `options` are loquo's words for generate's `settings`."""

    def expect(model, tokenizer, row):
        return search(model, tokenizer, row, **settings)[1]

    return Run("generate", options, rows, expect)


def translation(prefix, rows, *options, **settings):
    """Generation from each text after `prefix`, which `options` must choose."""

    def expect(model, tokenizer, row):
        return search(model, tokenizer, {"text": prefix + row["text"]}, **settings)[1]

    return Run("translate", options, rows, expect)


def encoder_states(rows):
    def expect(model, tokenizer, row):
        ids = torch.tensor([input_ids(tokenizer, row)])
        return {"embedding": rounded(model.get_encoder()(ids).last_hidden_state[0])}

    return Run("embed", ["--pooling", "none"], rows, expect)
