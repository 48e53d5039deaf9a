import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

tokenizer = AutoTokenizer.from_pretrained("llama", padding_side="left", pad_token="</s>")
model = AutoModelForCausalLM.from_pretrained("llama").eval()
yes, no = 20, 21
suffix = tokenizer.encode("Is it?", add_special_tokens=False)
pairs = ["tea: the tea is in the tin", "tea: dogs"]
inputs = tokenizer(pairs, truncation="longest_first", return_attention_mask=False, max_length=40)
for i, ids in enumerate(inputs["input_ids"]):
    inputs["input_ids"][i] = ids + suffix
inputs = tokenizer.pad(inputs, padding=True, return_tensors="pt")
with torch.no_grad():
    logits = model(**inputs).logits[:, -1, :]
print(torch.stack([logits[:, no], logits[:, yes]], dim=1).softmax(dim=1)[:, 1].tolist())
