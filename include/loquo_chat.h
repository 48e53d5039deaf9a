/* ---- Chat templates and the tokenizer factory ----------------------------------------------- */
