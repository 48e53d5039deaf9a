from transformers import AutoModelForCausalLM, AutoTokenizer

tokenizer = AutoTokenizer.from_pretrained("llama", trust_remote_code=False)
model = AutoModelForCausalLM.from_pretrained("llama", dtype="auto", low_cpu_mem_usage=True)
messages = [{"role": "user", "content": "Is there tea?"}]
text = tokenizer.apply_chat_template(messages, tokenize=False, add_generation_prompt=True)
model_inputs = tokenizer([text], return_tensors="pt").to(model.device)
generated_ids = model.generate(**model_inputs, max_new_tokens=12)
output_ids = generated_ids[0][len(model_inputs.input_ids[0]) :].tolist()
print(output_ids, ascii(tokenizer.decode(output_ids, skip_special_tokens=True)))
