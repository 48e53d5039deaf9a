from transformers import AutoModelForTokenClassification, AutoTokenizer

tokenizer = AutoTokenizer.from_pretrained("roberta-tagger", add_prefix_space=True)
model = AutoModelForTokenClassification.from_pretrained("roberta-tagger")
words = ["Thé", "dogs", "play", "in", "snow-drifts"]
inputs = tokenizer(words, is_split_into_words=True, return_tensors="pt")
best = model(**inputs).logits.argmax(-1)[0].tolist()
for token, word, label in zip(inputs.tokens(), inputs.word_ids(), best, strict=True):
    print(ascii(token), word, model.config.id2label[label])
