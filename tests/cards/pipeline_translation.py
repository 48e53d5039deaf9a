from transformers import pipeline

translator = pipeline("translation", model="nllb", src_lang="eng_Latn", tgt_lang="deu_Latn")
print(ascii(translator(["The tea is hot.", "Rain."], max_new_tokens=8, num_beams=2)))
