from transformers import AutoModelForCausalLM, AutoTokenizer, set_seed

set_seed(7)
tokenizer = AutoTokenizer.from_pretrained("llama")
model = AutoModelForCausalLM.from_pretrained("llama")
inputs = tokenizer("The tin", return_tensors="pt")
# With one candidate, every generator draws the same.
outputs = model.generate(
    **inputs, do_sample=True, top_k=1, num_return_sequences=2, max_new_tokens=6
)
print(outputs.tolist())
