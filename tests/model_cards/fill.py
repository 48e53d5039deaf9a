from transformers import AutoModelForMaskedLM, AutoTokenizer

tokenizer = AutoTokenizer.from_pretrained("modernbert-filler")
model = AutoModelForMaskedLM.from_pretrained("modernbert-filler")
inputs = tokenizer("Two dogs [MASK] in the snow.", return_tensors="pt", return_token_type_ids=False)
outputs = model(**inputs)
place = inputs["input_ids"][0].tolist().index(tokenizer.mask_token_id)
print(tokenizer.decode(outputs.logits[0, place].argmax(axis=-1)), outputs.logits[0, :, 5].tolist())
