import torch
from transformers import AutoModelForSequenceClassification, AutoTokenizer

tokenizer = AutoTokenizer.from_pretrained("bert")
model = AutoModelForSequenceClassification.from_pretrained("bert")
inputs = tokenizer("The tea is hot.", return_tensors="pt")
with torch.no_grad():
    logits = model(**inputs).logits
print(model.config.id2label[logits.argmax().item()], logits.softmax(-1).tolist())
print(model(**inputs, labels=torch.tensor([1])).loss.item())
