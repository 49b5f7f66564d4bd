"""SQL, which holds the truth; the embeddings that are kept in it; and Chroma, which follows it."""
