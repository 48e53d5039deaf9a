from transformers import AutoTokenizer, GenerationConfig, LlamaForCausalLM

tokenizer = AutoTokenizer.from_pretrained("llama")
model = LlamaForCausalLM.from_pretrained("llama")
model.generation_config = GenerationConfig.from_pretrained("llama")
model.generation_config.pad_token_id = tokenizer.eos_token_id
model.generation_config.repetition_penalty = 1.3
input_ids = tokenizer("The rain", return_tensors="pt").input_ids
plain = model.generate(input_ids, max_new_tokens=8)[0].tolist()
config = GenerationConfig(
    max_new_tokens=8, bad_words_ids=[[plain[-8]], plain[-3:-1]], use_cache=True
)
print(plain, model.generate(input_ids, generation_config=config)[0].tolist())
