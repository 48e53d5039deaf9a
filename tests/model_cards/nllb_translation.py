from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

tokenizer = AutoTokenizer.from_pretrained("nllb", src_lang="deu_Latn", tgt_lang="fra_Latn")
model = AutoModelForSeq2SeqLM.from_pretrained("nllb")
inputs = tokenizer("Der Tee.", text_target="Le thé.", return_tensors="pt")
print(inputs.input_ids.tolist(), inputs.labels.tolist(), model(**inputs).loss.item())
french = tokenizer.convert_tokens_to_ids("fra_Latn")
print(model.generate(inputs.input_ids, forced_bos_token_id=french, max_length=9).tolist())
