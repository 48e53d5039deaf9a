from transformers import M2M100ForConditionalGeneration, M2M100Tokenizer

tokenizer = M2M100Tokenizer.from_pretrained("m2m_100")
model = M2M100ForConditionalGeneration.from_pretrained("m2m_100")
tokenizer.src_lang = "is"
encoded = tokenizer("Teið er heitt.", return_tensors="pt")
tokens = model.generate(
    **encoded, forced_bos_token_id=tokenizer.get_lang_id("cs"), max_new_tokens=8
)
print(encoded.input_ids.tolist(), tokens.tolist())
print(ascii(tokenizer.batch_decode(tokens, skip_special_tokens=True)))
