from threading import Thread

from transformers import AutoModelForSeq2SeqLM, AutoTokenizer, TextIteratorStreamer

tokenizer = AutoTokenizer.from_pretrained("t5-gated")
model = AutoModelForSeq2SeqLM.from_pretrained("t5-gated")
streamer = TextIteratorStreamer(tokenizer, skip_prompt=True, skip_special_tokens=True, timeout=60)
inputs = tokenizer("Two dogs play.", return_tensors="pt")
thread = Thread(target=model.generate, kwargs=dict(inputs, streamer=streamer, max_new_tokens=9))
thread.start()
print(ascii("".join(streamer)))
thread.join()
