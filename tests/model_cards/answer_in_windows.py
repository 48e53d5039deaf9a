from transformers import AutoModelForQuestionAnswering, AutoTokenizer

tokenizer = AutoTokenizer.from_pretrained("roberta-answerer")
model = AutoModelForQuestionAnswering.from_pretrained("roberta-answerer")
inputs = tokenizer(
    ["Who?", "Where?"],
    ["Thé dogs play in the snow, and the tea is in the tin. " * 2, "In the rain."],
    max_length=32,
    truncation="only_second",
    stride=6,
    return_overflowing_tokens=True,
    return_offsets_mapping=True,
    padding="max_length",
    return_tensors="pt",
)
offsets, texts = inputs.pop("offset_mapping"), inputs.pop("overflow_to_sample_mapping")
starts = model(**inputs).start_logits
for i, text in enumerate(texts.tolist()):
    places = [place for place, side in enumerate(inputs.sequence_ids(i)) if side == 1]
    best = max(places, key=lambda place: starts[i, place])
    print(text, places[0], places[-1], offsets[i, best].tolist())
