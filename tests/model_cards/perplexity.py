import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

tokenizer = AutoTokenizer.from_pretrained("gpt2")
model = AutoModelForCausalLM.from_pretrained("gpt2")
encodings = tokenizer("Two dogs play in the snow.", return_tensors="pt")
targets = encodings.input_ids.clone()
targets[:, :2] = -100
with torch.no_grad():
    outputs = model(encodings.input_ids, labels=targets)
print(outputs.loss.item(), outputs.logits.shape)
print(torch.topk(outputs.logits[0, -1].softmax(-1), 3).indices.tolist())
print(model.config.n_positions, model.config.hidden_size, model.config.model_type)
