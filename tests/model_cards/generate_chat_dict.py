import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

tokenizer = AutoTokenizer.from_pretrained("llama")
model = AutoModelForCausalLM.from_pretrained(
    "llama", torch_dtype=torch.float32, attn_implementation="eager"
).eval()
inputs = tokenizer.apply_chat_template(
    [{"role": "user", "content": "Where are the dogs?"}],
    add_generation_prompt=True,
    return_dict=True,
    return_tensors="pt",
).to(model.device)
with torch.inference_mode():
    outputs = model.generate(**inputs, max_new_tokens=10, do_sample=False, temperature=0.6)
print(outputs[0][inputs["input_ids"].shape[-1] :])
