from transformers import pipeline

classifier = pipeline("zero-shot-classification", model="deberta-v2")
print(classifier("Two dogs play in the snow.", ["tea", "dogs", "rain"]))
print(
    classifier(
        ["Tea."], candidate_labels="tin, snow", multi_label=True, hypothesis_template="Is {} in?"
    )
)
