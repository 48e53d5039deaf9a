from transformers import T5ForConditionalGeneration, T5Tokenizer

tokenizer = T5Tokenizer.from_pretrained("t5-gated")
model = T5ForConditionalGeneration.from_pretrained("t5-gated")
input_ids = tokenizer("translate English to German: Two dogs.", return_tensors="pt").input_ids
outputs = model.generate(input_ids)
print(outputs.tolist(), ascii(tokenizer.decode(outputs[0])))
