#include "fuzz.h"

#include "base/utf8.h"
#include "jinja/jinja.h"

static const char variables_text[] =
    "{\"messages\": [{\"role\": \"system\", \"content\": \" Be brief.\\n\"}, {\"role\": \"user\", "
    "\"content\": \"Größe 雪\"}], \"tools\": [{\"name\": \"f\", \"n\": [1, 2.5, null, true]}], "
    "\"bos_token\": \"<s>\", \"add_generation_prompt\": true}";

lq_status fuzz_one(span input, arena *memory, lq_error *error) {
    TRY(utf8_check(input, LQ_ERROR_INPUT, error));
    const jinja_template *compiled = NULL;
    TRY(jinja_compile(memory, input, &compiled, error));
    const json *variables = NULL;
    require(json_parse(memory, span_from(variables_text), &variables, error) == LQ_OK);
    buffer text = {0};
    lq_status status = jinja_render(compiled, variables, &text, error);
    if (status == LQ_OK) require_utf8(buffer_span(&text));
    buffer_free(&text);
    return status;
}
