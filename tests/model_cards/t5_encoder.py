from transformers import AutoTokenizer, T5EncoderModel

tokenizer = AutoTokenizer.from_pretrained("t5-gated")
model = T5EncoderModel.from_pretrained("t5-gated")
states = model(input_ids=tokenizer("A dog.", return_tensors="pt").input_ids).last_hidden_state
print(list(states.shape), states[0, :, 0].tolist())
