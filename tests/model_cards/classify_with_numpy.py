import numpy as np
from transformers import AutoConfig, AutoModelForSequenceClassification, AutoTokenizer

tokenizer = AutoTokenizer.from_pretrained("deberta-v2")
config = AutoConfig.from_pretrained("deberta-v2")
model = AutoModelForSequenceClassification.from_pretrained("deberta-v2", config=config)
output = model(**tokenizer("Two dogs play.", "Dogs are there.", return_tensors="pt"))
scores = output[0][0].detach().numpy()
for index in np.argsort(scores)[::-1]:
    print(config.id2label[index], float(scores[index]))
