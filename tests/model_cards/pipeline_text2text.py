from transformers import pipeline

rewrite = pipeline("text2text-generation", model="t5-gated")
print(ascii(rewrite("Two dogs play.", max_new_tokens=8, num_beams=1)))
print(ascii(rewrite(["Tea", "Rain"], max_new_tokens=6, num_beams=3, num_return_sequences=2)))
