/* Continues a prompt, and prints the text as it comes.
 *
 *   cc generate.c $(pkg-config --cflags --libs loquo) -o generate
 *   ./generate "$(loquo pull openai-community/gpt2)" "The kettle is" */
#include <loquo.h>
#include <stdio.h>

static bool print_piece(void *file, lq_text piece) {
    fwrite(piece.data, 1, piece.size, (FILE *)file);
    return fflush((FILE *)file) == 0;
}

int main(int argc, char **argv) {
    if (argc != 3) {
        fprintf(stderr, "usage: %s MODEL_FOLDER PROMPT\n", argv[0]);
        return 2;
    }
    lq_request request = LQ_REQUEST_INIT;
    request.text = lq_text_from(argv[2]);
    request.max_new_tokens = 32;

    lq_error error;
    lq_model *model = NULL;
    lq_job *job = NULL;
    lq_status status = lq_model_open(argv[1], NULL, &model, &error);
    if (status == LQ_OK) status = lq_run(model, &request, print_piece, stdout, &job, &error);
    if (status == LQ_OK) {
        putchar('\n');
    } else {
        fprintf(stderr, "%s\n", error.message);
    }
    lq_job_close(job);
    lq_model_close(model);
    return status != LQ_OK;
}
