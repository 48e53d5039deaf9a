from transformers import pipeline

for name, strategy in [
    ("bert-tagger", "simple"),
    ("bert-tagger", "first"),
    ("roberta-tagger", "simple"),
]:
    tagger = pipeline("token-classification", model=name, aggregation_strategy=strategy)
    print(ascii(tagger(["Two dogs play in the snow.", "The rivers rise."])))
