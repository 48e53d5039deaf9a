from transformers import AutoModel, AutoTokenizer

tokenizer = AutoTokenizer.from_pretrained("sentences-qwen3", padding_side="left")
model = AutoModel.from_pretrained("sentences-qwen3")
batch = tokenizer(["Where is the tea?", "In the tin."], padding=True, return_tensors="pt")
batch.to(model.device)
vectors = model(**batch).last_hidden_state[:, -1]
print((vectors[:1] @ vectors[1:].T / 10).tolist())
