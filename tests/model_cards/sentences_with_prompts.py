from sentence_transformers import SentenceTransformer

model = SentenceTransformer(
    "sentences-qwen3", truncate_dim=6, processor_kwargs={"padding_side": "left"}
)
queries = model.encode(["Where is the tea?"], prompt_name="query")
documents = model.encode_document(["In the tin.", "Two dogs play."], batch_size=1)
print(queries.tolist(), model.encode_query("Where is the tea?").tolist())
print(model.similarity(queries, documents).tolist())
print(model.similarity_pairwise(documents, documents[::-1].copy()).tolist())
