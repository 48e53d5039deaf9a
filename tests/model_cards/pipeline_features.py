from transformers import pipeline

features = pipeline("feature-extraction", model="sentences")("The tea")
print(len(features), len(features[0]), features[0][0][:4])
