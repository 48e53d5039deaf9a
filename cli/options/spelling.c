#include "options/spelling.h"

#include "base/names.h"
#include "base/size.h"

/* Only these are respelled, since a message may also quote a template's or a user's backticks. */
static const struct {
    const char *field, *option;
} spellings[] = {
    {"batch_size", "--batch-size"},
    {"cache_size", "--cache-size"},
    {"chunk_size", "--chunk-size"},
    {"continue_final_message", "--continue-final-message"},
    {"device", "--device"},
    {"dtype", "--dtype"},
    {"encoding", "--encoding"},
    {"filter", "--filter"},
    {"format", "--input-format"},
    {"labels", "--labels"},
    {"layout", "--layout"},
    {"math", "--math"},
    {"no_header", "--no-header"},
    {"overflow", "--overflow"},
    {"overwrite", "--overwrite"},
    {"precision", "--precision"},
    {"prefix_dir", "--prefix-dir"},
    {"quotes", "--quotes"},
    {"revision", "--revision"},
    {"seq_length", "--seq-length"},
    {"split", "--split"},
    {"state", "--resume"},
    {"subfolder", "--subfolder"},
    {"suffix", "--suffix"},
    {"task", "--task"},
    {"text_column", "--text-column"},
    {"threads", "--threads"},
    {"tokenizer_path", "--tokenizer-path"},
    {"tool_choice", "--tool-choice"},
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
