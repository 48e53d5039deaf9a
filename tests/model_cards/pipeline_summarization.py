from transformers import pipeline

summarizer = pipeline("summarization", model="bart")
article = "Two dogs play in the snow. The tea is in the tin."
print(ascii(summarizer(article, max_new_tokens=12, min_length=6, do_sample=False)))
