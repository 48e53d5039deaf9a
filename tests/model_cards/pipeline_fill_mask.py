from transformers import pipeline

unmasker = pipeline("fill-mask", model="bert-filler")
print(unmasker("Two dogs [MASK] in the snow."))
print(unmasker("[MASK] is [MASK]", top_k=1))
print(unmasker("The [MASK] is hot.", targets=["the", "snow"]))
