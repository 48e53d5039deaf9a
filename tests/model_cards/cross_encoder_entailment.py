import torch
from sentence_transformers import CrossEncoder

pairs = [("Two dogs play.", "Dogs are there."), ("The tea is hot.", "It rains in the garden.")]
model = CrossEncoder("deberta-v2", max_length=12)
print(model.predict(pairs).tolist(), model.predict(pairs[0], apply_softmax=True).tolist())
print(CrossEncoder("sentences-reranker", activation_fn=torch.nn.Identity()).predict(pairs).tolist())
