from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

tokenizer = AutoTokenizer.from_pretrained("t5-gated")
model = AutoModelForSeq2SeqLM.from_pretrained("t5-gated")
batch = tokenizer(
    ["Two dogs.", "Tea"], text_target=["Rain", "The snow"], padding=True, return_tensors="pt"
)
batch["labels"][batch["labels"] == tokenizer.pad_token_id] = -100
print(model(**batch).loss.item())
given = tokenizer("the tin", return_tensors="pt").input_ids
logits = model(input_ids=batch.input_ids[:1], decoder_input_ids=given).logits
print(logits[0, :, :3].tolist())
