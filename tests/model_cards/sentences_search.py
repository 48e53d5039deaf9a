from sentence_transformers import SentenceTransformer, util

model = SentenceTransformer("sentences-prompted", device="cpu")
corpus = ["The tea is in the tin.", "Two dogs play.", "Rain falls.", "The snow"]
vectors = model.encode(corpus, convert_to_tensor=True, show_progress_bar=False)
query = model.encode("Where is the tea?", convert_to_tensor=True)
print(util.dot_score(query, vectors)[0].cpu().tolist(), util.cos_sim(query, vectors[1]).item())
print(util.semantic_search(query, vectors, top_k=2))
