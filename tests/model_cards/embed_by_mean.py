import torch
from transformers import AutoModel, AutoTokenizer

tokenizer = AutoTokenizer.from_pretrained("sentences")
model = AutoModel.from_pretrained("sentences")
batch = tokenizer(
    ["Two dogs play in the snow.", "Tea"], padding=True, truncation=True, return_tensors="pt"
)
with torch.no_grad():
    states = model(**batch)[0]
mask = batch["attention_mask"].unsqueeze(-1).expand(states.size()).float()
vectors = torch.nn.functional.normalize((states * mask).sum(1) / mask.sum(1), p=2, dim=1)
print(vectors[:, :4].tolist())
