import torch
from transformers import AutoTokenizer, DistilBertForQuestionAnswering

tokenizer = AutoTokenizer.from_pretrained("distilbert-answerer")
model = DistilBertForQuestionAnswering.from_pretrained("distilbert-answerer")
inputs = tokenizer("Who plays?", "Two dogs play in the snow.", return_tensors="pt")
with torch.no_grad():
    outputs = model(**inputs)
start, end = sorted([outputs.start_logits.argmax(), outputs.end_logits.argmax()])
print(tokenizer.decode(inputs.input_ids[0, start : end + 1]), outputs.end_logits.tolist())
