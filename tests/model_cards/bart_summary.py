from transformers import BartForConditionalGeneration, BartTokenizer

tokenizer = BartTokenizer.from_pretrained("bart")
model = BartForConditionalGeneration.from_pretrained("bart")
inputs = tokenizer(
    ["Two dogs play in the snow. " * 9], max_length=30, truncation=True, return_tensors="pt"
)
ids = model.generate(inputs["input_ids"], num_beams=2, min_length=5, max_length=12)
print(ids.tolist())
print(
    ascii(tokenizer.batch_decode(ids, skip_special_tokens=True, clean_up_tokenization_spaces=False))
)
