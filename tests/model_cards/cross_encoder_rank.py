from sentence_transformers import CrossEncoder

documents = ["The tea is in the tin.", "Two dogs play in the snow.", "Rain"]
for name in ["sentences-reranker", "sentences-judge"]:
    model = CrossEncoder(name)
    print(model.predict([("Where is the tea?", text) for text in documents]).tolist())
    for hit in model.rank("Where is the tea?", documents, top_k=2, return_documents=True):
        print(hit["corpus_id"], float(hit["score"]), hit["text"])
