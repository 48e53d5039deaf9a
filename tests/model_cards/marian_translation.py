from transformers import MarianMTModel, MarianTokenizer

tokenizer = MarianTokenizer.from_pretrained("marian")
model = MarianMTModel.from_pretrained("marian")
texts = ["The tea is in the tin.", "Two dogs."]
translated = model.generate(**tokenizer(texts, return_tensors="pt", padding=True), max_new_tokens=8)
print(ascii([tokenizer.decode(ids, skip_special_tokens=True) for ids in translated]))
print(tokenizer(texts[0], text_target="Der Tee ist in der Dose.")["labels"])
