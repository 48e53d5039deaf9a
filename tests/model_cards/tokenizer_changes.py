import tempfile

from transformers import AutoTokenizer

tokenizer = AutoTokenizer.from_pretrained("gpt2")
print(tokenizer.vocab_size, tokenizer.add_tokens(["kettle", "<tin>"]))
print(tokenizer.add_special_tokens({"pad_token": "[PAD]"}), len(tokenizer), tokenizer.pad_token_id)
with tempfile.TemporaryDirectory() as folder:
    tokenizer.save_pretrained(folder)
    tokenizer = AutoTokenizer.from_pretrained(folder)
batch = tokenizer(["The kettle is <tin>", "Tea"], padding=True, pad_to_multiple_of=8)
print(batch["input_ids"], batch["attention_mask"])
print(tokenizer.decode(batch["input_ids"], skip_special_tokens=True))
