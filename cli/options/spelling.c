#include "options/spelling.h"

#include "base/names.h"
#include "base/size.h"

/* Only these are respelled, since a message may also quote a template's or a user's backticks. */
static const struct {
    const char *field, *option;
} spellings[] = {
    {"adapter_path", "--adapter"},
    {"batch_size", "--batch-size"},
    {"cache_size", "--cache-size"},
    {"chunk_size", "--chunk-size"},
    {"continue_final_message", "--continue-final-message"},
    {"device", "--device"},
    {"dimensions", "--dimensions"},
    {"draft_path", "--draft-model"},
    {"draft_precision", "--draft-precision"},
    {"dtype", "--dtype"},
    {"encoding", "--encoding"},
    {"filter", "--filter"},
    {"format", "--input-format"},
    {"hypothesis_template", "--hypothesis-template"},
    {"keep_columns", "--keep-columns"},
    {"labels", "--labels"},
    {"layer", "--layer"},
    {"layout", "--layout"},
    {"math", "--math"},
    {"multi_label", "--multi-label"},
    {"no_header", "--no-header"},
    {"overflow", "--overflow"},
    {"overwrite", "--overwrite"},
    {"precision", "--precision"},
    {"prefix_dir", "--prefix-dir"},
    {"prompt", "--prompt"},
    {"prompt_name", "--prompt-name"},
    {"quotes", "--quotes"},
    {"revision", "--revision"},
    {"seq_length", "--seq-length"},
    {"split", "--split"},
    {"state", "--resume"},
    {"stride", "--stride"},
    {"subfolder", "--subfolder"},
    {"suffix", "--suffix"},
    {"task", "--task"},
    {"tasks", "--for"},
    {"text_column", "--text-column"},
    {"text_template", "--text-template"},
    {"threads", "--threads"},
    {"tokenizer_path", "--tokenizer-path"},
    {"tool_choice", "--tool-choice"},
    {"top_k", "--top-k"},
};

bool spell_as_option(span name, buffer *out) {
    for (size_t i = 0; i < COUNT_OF(spellings); i++) {
        if (!span_is(name, spellings[i].field)) continue;
        buffer_append_string(out, spellings[i].option);
        return true;
    }
    for (size_t task = 0; task < TASK_COUNT; task++) {
        if (!span_is(name, task_names[task])) continue;
        buffer_printf(out, "`loquo %s`", task_names[task]);
        return true;
    }
    return false;
}
