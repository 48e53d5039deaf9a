from transformers import pipeline

nlp = pipeline("question-answering", model="roberta-answerer", tokenizer="roberta-answerer")
context = "Two dogs play in the snow, and the tea is in the tin."
print(nlp({"question": "Who?", "context": context}))
print(nlp(question="Where?", context=context, top_k=2))
