from transformers import AutoModelForCausalLM, AutoTokenizer, TextStreamer

tokenizer = AutoTokenizer.from_pretrained("gpt2")
model = AutoModelForCausalLM.from_pretrained("gpt2")
inputs = tokenizer(["The tea is"], return_tensors="pt")
model.generate(**inputs, streamer=TextStreamer(tokenizer), max_new_tokens=12)
