from transformers import pipeline

translator = pipeline("translation", model="m2m_100", src_lang="en", tgt_lang="is")
print(ascii(translator(["The tea is hot.", "Rain."], max_new_tokens=8, num_beams=2)))
