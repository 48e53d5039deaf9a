from transformers import AutoModelForCausalLM, AutoTokenizer

checkpoint, device = "llama", "cpu"
tokenizer = AutoTokenizer.from_pretrained(checkpoint)
model = AutoModelForCausalLM.from_pretrained(checkpoint).to(device)
inputs = tokenizer.encode("The kettle is", return_tensors="pt").to(device)
outputs = model.generate(inputs)
print(outputs.tolist(), ascii(tokenizer.decode(outputs[0])))
