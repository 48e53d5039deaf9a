import torch
from transformers import AutoModelForSequenceClassification, AutoTokenizer

tokenizer = AutoTokenizer.from_pretrained("sentences-reranker")
model = AutoModelForSequenceClassification.from_pretrained("sentences-reranker")
model.eval()
pairs = [["Where is the tea?", "rain"], ["Where is the tea?", "The tea is in the tin."]]
with torch.no_grad():
    inputs = tokenizer(pairs, padding=True, truncation=True, return_tensors="pt", max_length=64)
    print(model(**inputs, return_dict=True).logits.view(-1).float().tolist())
