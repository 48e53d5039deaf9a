/* Prints each token of a text with its id.
 *
 *   cc tokenize.c $(pkg-config --cflags --libs loquo) -o tokenize
 *   ./tokenize "$(loquo pull openai-community/gpt2 --tokenizer-only)" "Two ripe plums" */
#include <loquo.h>
#include <stdio.h>

int main(int argc, char **argv) {
    if (argc != 3) {
        fprintf(stderr, "usage: %s TOKENIZER TEXT\n", argv[0]);
        return 2;
    }
    lq_error error;
    lq_tokenizer *tokenizer = NULL;
    int32_t *ids = NULL;
    size_t count = 0;
    lq_status status = lq_tokenizer_open(argv[1], NULL, &tokenizer, &error);
    if (status == LQ_OK)
        status = lq_tokenize(tokenizer, lq_text_from(argv[2]), NULL, &ids, &count, &error);
    if (status != LQ_OK) fprintf(stderr, "%s\n", error.message);

    for (size_t i = 0; i < count; i++) {
        lq_text token = lq_id_to_token(tokenizer, ids[i]);
        printf("%d\t%.*s\n", ids[i], (int)token.size, token.data);
    }
    lq_free(ids);
    lq_tokenizer_close(tokenizer);
    return status != LQ_OK;
}
