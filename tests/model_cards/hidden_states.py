from transformers import BertModel, BertTokenizerFast

tokenizer = BertTokenizerFast.from_pretrained("sentences")
model = BertModel.from_pretrained("sentences", output_hidden_states=True)
states = model(**tokenizer("The tea", "is hot", return_tensors="pt")).hidden_states
print(len(states), [layer[0, 2, :3].tolist() for layer in states])
