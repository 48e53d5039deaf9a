/* ---- Tokenizers ------------------------------------------------------------------------------ */

/* Immutable once open, and safe to share between threads. */
typedef struct lq_tokenizer lq_tokenizer;
