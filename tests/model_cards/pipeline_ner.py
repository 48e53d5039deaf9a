from transformers import AutoModelForTokenClassification, AutoTokenizer, pipeline

tokenizer = AutoTokenizer.from_pretrained("bert-tagger")
model = AutoModelForTokenClassification.from_pretrained("bert-tagger")
nlp = pipeline("ner", model=model, tokenizer=tokenizer)
print(ascii(nlp("Two dogs play in 茶 gardens.")))
