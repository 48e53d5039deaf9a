from transformers import pipeline

classifier = pipeline("sentiment-analysis", model="bert", tokenizer="bert")
print(classifier(["The tea is hot.", "Rain " * 99], padding=True, truncation=True, max_length=64))
print(pipeline(task="text-classification", model="bert", top_k=None)(["Two dogs"]))
