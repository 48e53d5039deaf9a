from transformers import AutoModelForCausalLM, AutoTokenizer, StoppingCriteria, StoppingCriteriaList


class StopAtMultiple(StoppingCriteria):
    def __call__(self, input_ids, scores, **kwargs):
        return input_ids[0][-1].item() % 5 == 0


tokenizer = AutoTokenizer.from_pretrained("llama")
model = AutoModelForCausalLM.from_pretrained("llama")
inputs = tokenizer("The tin", return_tensors="pt")
criteria = StoppingCriteriaList([StopAtMultiple()])
print(model.generate(**inputs, max_new_tokens=40, stopping_criteria=criteria).tolist())
