from sentence_transformers import SentenceTransformer

model = SentenceTransformer("sentences")
embeddings = model.encode(["The tea is hot.", "Two dogs play.", "Rain"])
print(embeddings.shape, embeddings.dtype, embeddings[:, :3].tolist())
print(model.similarity(embeddings, embeddings).tolist())
print(model.max_seq_length, model.get_embedding_dimension())
model.max_seq_length = 5
print(model.encode("Two dogs play in the snow.", normalize_embeddings=True)[:3].tolist())
