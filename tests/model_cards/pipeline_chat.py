import torch
from transformers import AutoModelForCausalLM, AutoTokenizer, pipeline

model = AutoModelForCausalLM.from_pretrained("llama", dtype=torch.float32, trust_remote_code=False)
pipe = pipeline("text-generation", model=model, tokenizer=AutoTokenizer.from_pretrained("llama"))
messages = [{"role": "user", "content": "Is there tea?"}]
outputs = pipe(messages, max_new_tokens=8, do_sample=False, suppress_tokens=list(range(200)))
print(ascii(outputs[0]["generated_text"][-1]))
