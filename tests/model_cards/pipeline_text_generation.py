from transformers import pipeline

generator = pipeline("text-generation", model="gpt2", device=-1)
print(ascii(generator("The tea is", max_new_tokens=8, do_sample=False, truncation=True)))
