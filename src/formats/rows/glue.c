#include "formats/rows/glue.h"

#include "base/charset.h"

const glue_task glue_tasks[] = {
    {.name = "mnli",
     .headings = {"sentence1", "sentence2", "gold_label"},
     .width = 16,
     .columns = {8, 9, 15},
     .class_count = 3,
     .classes = {"contradiction", "entailment", "neutral"}},
    {.name = "sts-b",
     .headings = {"sentence1", "sentence2", "score"},
     .width = 10,
     .columns = {7, 8, 9},
     .class_count = 1},
    {.name = "rte",
     .headings = {"sentence1", "sentence2", "label"},
     .width = 4,
     .columns = {1, 2, 3},
     .class_count = 2,
     .classes = {"entailment", "not_entailment"}},
    {.name = "wnli",
     .headings = {"sentence1", "sentence2", "label"},
     .width = 4,
     .columns = {1, 2, 3},
     .class_count = 2},
    {.name = "qnli",
     .headings = {"question", "sentence", "label"},
     .width = 4,
     .columns = {1, 2, 3},
     .class_count = 2,
     .classes = {"entailment", "not_entailment"}},
    {.name = "qqp",
     .headings = {"question1", "question2", "is_duplicate"},
     .width = 6,
     .columns = {3, 4, 5},
     .class_count = 2,
     .f1 = true},
    {.name = "mrpc",
     .headings = {"#1 String", "#2 String", "Quality"},
     .width = 5,
     .columns = {3, 4, 0},
     .class_count = 2,
     .f1 = true},
    {.name = "sst-2",
     .headings = {"sentence", NULL, "label"},
     .width = 2,
     .columns = {0, NOT_FOUND, 1},
     .class_count = 2},
    {.name = "cola",
     .headings = {"sentence", NULL, "label"},
     .width = 4,
     .columns = {3, NOT_FOUND, 1},
     .class_count = 2,
     .headless = true,
     .matthews = true},
    {.name = "squad",
     .headings = {"question", "context", "label"},
     .width = 2,
     .columns = {0, 1, NOT_FOUND}},
    {.name = NULL},
};

/* Takes the next byte that counts in a name, in lower case. Gives -1 at the end. */
static int take_letter(span *name) {
    while ((*name = without_byte_order_mark(*name)).size) {
        int byte = (uint8_t)name->data[0];
        bool no_break_space = span_starts_with(*name, SPAN("\xC2\xA0"));
        *name = span_after(*name, no_break_space ? 2 : 1);
        if (no_break_space || byte == ' ' || byte == '-' || byte == '_') continue;
        return byte >= 'A' && byte <= 'Z' ? byte - 'A' + 'a' : byte;
    }
    return -1;
}

bool names_match(span a, span b) {
    for (;;) {
        int letter = take_letter(&a);
        if (letter != take_letter(&b)) return false;
        if (letter < 0) return true;
    }
}

lq_status glue_find(const char *name, const glue_task **task, lq_error *error) {
    *task = NULL;
    if (!name) return LQ_OK;
    span wanted = span_from(name);
    if (names_match(wanted, SPAN("mnli-mm"))) wanted = SPAN("mnli");
    for (const glue_task *known = glue_tasks; known->name && !*task; known++)
        if (names_match(wanted, span_from(known->name))) *task = known;
    if (*task) return LQ_OK;
    return fail(
        error, LQ_ERROR_ARGUMENT,
        "unknown task \"%s\": the tasks are cola, mnli, mrpc, qnli, qqp, rte, squad, sst-2, "
        "sts-b and wnli",
        name);
}
