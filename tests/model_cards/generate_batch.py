from transformers import GPT2LMHeadModel, GPT2Tokenizer

tokenizer = GPT2Tokenizer.from_pretrained("gpt2", padding_side="left")
tokenizer.pad_token = tokenizer.eos_token
model = GPT2LMHeadModel.from_pretrained("gpt2", pad_token_id=tokenizer.eos_token_id)
inputs = tokenizer(["Two dogs play in the snow", "Tea"], padding=True, return_tensors="pt")
outputs = model.generate(**inputs, max_length=24, eos_token_id=list(range(30, 60)))
print(outputs.tolist())
print(ascii(tokenizer.batch_decode(outputs, skip_special_tokens=True)))
