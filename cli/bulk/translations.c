#include "bulk/translations.h"

const option_group language_options = {
    .title = "Languages",
    .options =
        (const option[]){
            {"from", "LANG",
             "the source's language, such as en or eng_Latn (default: the checkpoint's)",
             .field = "source_language"},
            {"to", "LANG", "likewise, the target's", .field = "target_language"},
            {0},
        },
};

lq_status print_translation(model_run *run, row_item *item, const lq_result *result,
                            size_t streamed, buffer *out, lq_error *error) {
    (void)run, (void)item, (void)streamed, (void)error;
    if (output_settings.json)
        jobs_write_tokens(result, out);
    else if (result->text.data)
        append_one_line(out, result->text);
    else
        json_write_ids(out, result->ids, result->id_count);
    return LQ_OK;
}
