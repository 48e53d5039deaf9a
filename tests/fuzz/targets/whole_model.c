/* A GGUF file, or a folder from lq_quantize: its tokenizer, and a run of its model. The input is a
 * byte of choices, and then the file or the folder's files. */
#include "fuzz.h"

static lq_status run(const lq_model *model, lq_error *error) {
    lq_request request = LQ_REQUEST_INIT;
    bool scores = lq_model_get_info(model)->tasks >> LQ_TASK_SCORE & 1;
    request.task = scores ? LQ_TASK_SCORE : LQ_TASK_EMBED;
    if (lq_model_get_tokenizer(model)) {
        request.text = lq_text_from("A plum, \xC3\xA9 1<s>");
    } else {
        request.ids = (const int32_t[]){2, 0, 1};
        request.id_count = 3;
    }
    return run_request(model, &request, error);
}

lq_status fuzz_one(span input, arena *memory, lq_error *error) {
    (void)memory;
    unsigned choice = take_choice(&input);
    const char *path = ".";
    if (choice % 2)
        write_folder(input);
    else
        path = write_file("a.gguf", input);
    lq_model_options options = LQ_MODEL_OPTIONS_INIT;
    options.precision = choice / 2 % 4;
    options.threads = 1;
    lq_model *model = NULL;
    TRY(lq_model_open(path, &options, &model, error));
    lq_status status = run(model, error);
    lq_model_close(model);
    return status;
}
