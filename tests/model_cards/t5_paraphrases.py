from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

tokenizer = AutoTokenizer.from_pretrained("t5-gated")
model = AutoModelForSeq2SeqLM.from_pretrained("t5-gated")
batch = tokenizer(["The tea is hot.", "Rain"], padding="longest", return_tensors="pt")
outputs = model.generate(
    **batch,
    max_length=9,
    num_beams=4,
    num_return_sequences=3,
    no_repeat_ngram_size=2,
    return_dict_in_generate=True,
    output_scores=True,
)
print(outputs.sequences.tolist(), outputs.sequences_scores.tolist())
