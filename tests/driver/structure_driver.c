/* Usage: structure_driver TOKENIZER [OVERRIDES]
 *
 * Answers each line of JSON on standard input with one. A line with a `kind` (as in loquo.h) and a
 * `source` is a constraint, and may have:
 *   texts    gives `matches`, whether each is allowed
 *   rows     of ids; gives `accepts` likewise, by masks, and `mask_seconds` for each mask
 *   walks    how many to take at random; gives `walks`, the texts of those that came to an end
 * A line with a `template`, `tools` and a `prompt` is a chat, and may have a `tool_choice` and a
 * constraint too. It gives `replies`: for each of `texts`, its parts and whether the grammar allows
 * it. They must not depend on where the text is cut. */
#include "base/machine.h"
#include "base/size.h"
#include "constraint/matcher.h"
#include "reply/parser.h"

#include <stdio.h>

enum { WANDERING = 60, LONGEST_WALK = 2000 };

static lq_tokenizer *tokenizer;
static token_trie *tokens;
static compile_cache cache;

static size_t draw(size_t bound) {
    static uint64_t state = 1;
    state = state * 6364136223846793005U + 1442695040888963407U;
    return (state >> 33) % bound;
}

static void begin_item(buffer *out, size_t index) {
    if (index) buffer_append_string(out, ", ");
}

static void write_bool(buffer *out, bool value) {
    buffer_append_string(out, value ? "true" : "false");
}

static bool allows(const grammar *rules, span text) {
    matcher reader;
    matcher_open(&reader, rules, tokens);
    expr rest = matcher_after(&reader, rules->root, text);
    bool matches = expr_has_empty(&reader.table, rest);
    matcher_close(&reader);
    return matches;
}

/* Each row has a matcher of its own, as each job has, and its first mask pays for that. */
static lq_status read_row(const grammar *rules, const json *ids, buffer *times, bool *accepted,
                          lq_error *error) {
    static uint32_t mask[1 << 15];
    matcher reader;
    double began = machine_thread_seconds();
    matcher_open(&reader, rules, tokens);
    expr state = rules->root;
    for (size_t i = 0; state && i < ids->count; i++) {
        const uint32_t *made = matcher_mask(&reader, state);
        if (made) memcpy(mask, made, tokens->words * sizeof *mask);
        int32_t id = (int32_t)ids->items[i].integer;
        bool allowed = made && mask_has(mask, (size_t)id);
        state =
            allowed ? matcher_after(&reader, state, token_trie_bytes(tokens, id)) : EXPR_NOTHING;
        buffer_printf(times, "%s%.3g", times->size ? ", " : "", machine_thread_seconds() - began);
        began = machine_thread_seconds();
    }
    *accepted = expr_has_empty(&reader.table, state);
    lq_status status = expr_status(&reader.table, error);
    matcher_close(&reader);
    return status;
}

static lq_status write_rows(const grammar *rules, const json *rows, buffer *out, lq_error *error) {
    buffer times = {0};
    lq_status status = LQ_OK;
    buffer_append_string(out, ", \"accepts\": [");
    for (size_t i = 0; i < rows->count && status == LQ_OK; i++) {
        bool accepted = false;
        status = read_row(rules, &rows->items[i], &times, &accepted, error);
        begin_item(out, i);
        write_bool(out, accepted);
    }
    buffer_printf(out, "], \"mask_seconds\": [%s]", buffer_string(&times));
    buffer_free(&times);
    return status;
}

/* Tokens alone would seldom close a string, so most steps take a byte of some edge. */
static span next_step(matcher *reader, expr state, bool hurries, char *byte) {
    const uint32_t *mask = hurries || draw(3) ? NULL : matcher_mask(reader, state);
    for (size_t tried = 0, id = draw(tokens->vocabulary); mask && tried < tokens->vocabulary;
         tried++)
        if (mask_has(mask, (id + tried) % tokens->vocabulary))
            return token_trie_bytes(tokens, (int32_t)((id + tried) % tokens->vocabulary));
    const edge *edges = expr_edges(&reader->table, state), *taken = edges;
    const expression *nodes = reader->table.nodes.items;
    for (size_t i = 1; edges->target && edges[i].target; i++)
        if (hurries ? nodes[edges[i].target].shortest < nodes[taken->target].shortest
                    : !draw(i + 1))
            taken = &edges[i];
    *byte = (char)(taken->low + draw(taken->high - taken->low + 1));
    return (span){byte, 1};
}

static lq_status write_walks(const grammar *rules, int64_t count, buffer *out, lq_error *error) {
    matcher reader;
    buffer text = {0};
    expr state = rules->root;
    matcher_open(&reader, rules, tokens);
    buffer_append_string(out, ", \"walks\": [");
    for (size_t ended = 0; state && count--;) {
        text.size = 0;
        for (state = rules->root; state && text.size < LONGEST_WALK;) {
            bool hurries = text.size > WANDERING && draw(4);
            bool may_go_on = expr_edges(&reader.table, state)->target;
            if (expr_has_empty(&reader.table, state) && (!may_go_on || hurries || !draw(4))) {
                begin_item(out, ended++);
                json_write_string(out, buffer_span(&text));
                break;
            }
            char byte = 0;
            span step = next_step(&reader, state, hurries, &byte);
            buffer_append(&text, step);
            state = matcher_after(&reader, state, step);
        }
    }
    buffer_append_byte(out, ']');
    lq_status status = expr_status(&reader.table, error);
    if (status == LQ_OK && !state)
        status = fail(error, LQ_ERROR_FORMAT, "a dead end after %s", buffer_string(&text));
    matcher_close(&reader);
    buffer_free(&text);
    return status;
}

static lq_status write_grammar(const json *order, const grammar *rules, buffer *out,
                               lq_error *error) {
    const json *texts = json_get(order, "texts"), *rows = json_get(order, "rows");
    const json *walks = json_get(order, "walks");
    buffer_append_string(out, ", \"matches\": [");
    for (size_t i = 0; texts && i < texts->count; i++) {
        begin_item(out, i);
        write_bool(out, allows(rules, texts->items[i].string));
    }
    buffer_append_byte(out, ']');
    if (rows) TRY(write_rows(rules, rows, out, error));
    return walks ? write_walks(rules, walks->integer, out, error) : LQ_OK;
}

/* The first piece has `first` bytes, and each other `rest`. */
static lq_status parse(const reply_plan *plan, span text, size_t first, size_t rest, buffer *out,
                       lq_error *error) {
    reply_parser parser;
    lq_status status = reply_parser_open(&parser, plan, error);
    for (size_t size = first; status == LQ_OK && text.size; size = rest) {
        size = min_size(size, text.size);
        status = reply_parser_feed(&parser, span_slice(text, 0, size), error);
        text = span_after(text, size);
    }
    if (status == LQ_OK) status = reply_parser_finish(&parser, false, error);
    buffer_append_string(out, "{\"content\": ");
    json_write_string(out, reply_parser_text(&parser, ROLE_CONTENT));
    json_write_key(out, "reasoning");
    json_write_string(out, reply_parser_text(&parser, ROLE_REASONING));
    buffer_append_string(out, ", \"calls\": [");
    for (size_t i = 0; i < parser.calls.count; i++) {
        begin_item(out, i);
        buffer_append_string(out, "{\"name\": ");
        json_write_string(out, parser.calls.items[i].name);
        buffer_printf(out, ", \"arguments\": %s}", parser.calls.items[i].arguments.data);
    }
    buffer_append_byte(out, ']');
    reply_parser_close(&parser);
    return status;
}

static lq_status write_reply(const reply_plan *plan, span text, buffer *out, lq_error *error) {
    size_t start = out->size;
    TRY(parse(plan, text, text.size, 0, out, error));
    for (size_t cut = 0; cut < text.size; cut++) {
        buffer pieces = {0};
        lq_status status = parse(plan, text, cut, cut ? text.size : 1, &pieces, error);
        if (status == LQ_OK &&
            !span_equal(buffer_span(&pieces), span_after(buffer_span(out), start)))
            status =
                fail(error, LQ_ERROR_FORMAT, "cut at %zu, it is %s", cut, buffer_string(&pieces));
        buffer_free(&pieces);
        TRY(status);
    }
    json_write_key(out, "allowed");
    write_bool(out, !plan->rules || allows(plan->rules, text));
    buffer_append_byte(out, '}');
    return LQ_OK;
}

static lq_status write_chat(const json *order, const grammar *constraint, arena *memory,
                            buffer *out, lq_error *error) {
    const json *texts = json_get(order, "texts"), *walks = json_get(order, "walks");
    lq_chat_template_options options = LQ_CHAT_TEMPLATE_OPTIONS_INIT;
    lq_chat chat = LQ_CHAT_INIT;
    reply_request request = {.chat = &chat, .prompt = SPAN(""), .constraint = constraint};
    int64_t choice = LQ_TOOL_CHOICE_AUTO;
    TRY(json_read_string(order, "template", &options.source, error));
    TRY(json_read_string(order, "prompt", &request.prompt, error));
    TRY(json_read_string(order, "source", &request.constraint_key, error));
    TRY(json_read_integer(order, "tool_choice", &choice, error));
    TRY(json_to_text(memory, json_get(order, "tools"), &chat.tools, error));
    chat.tool_choice = (lq_tool_choice)choice;
    lq_chat_template *chat_template = NULL;
    const reply_plan *plan = NULL;
    TRY(lq_chat_template_open(tokenizer, &options, &chat_template, error));
    request.chat_template = chat_template;
    lq_status status = plan_open(&request, &cache, &plan, error);
    buffer_append_string(out, ", \"replies\": [");
    for (size_t i = 0; status == LQ_OK && texts && i < texts->count; i++) {
        begin_item(out, i);
        status = write_reply(plan, texts->items[i].string, out, error);
    }
    buffer_append_byte(out, ']');
    if (status == LQ_OK && walks) status = write_walks(plan->rules, walks->integer, out, error);
    plan_release(plan);
    lq_chat_template_close(chat_template);
    return status;
}

static lq_status answer(span line, arena *memory, buffer *out, lq_error *error) {
    const json *order = NULL;
    TRY(json_parse(memory, line, &order, error));
    const json *kind = json_get(order, "kind"), *source = json_get(order, "source");
    grammar *rules = NULL;
    double began = machine_thread_seconds();
    if (kind)
        TRY(grammar_compile((lq_constraint_kind)kind->integer, source->string, &rules, error));
    buffer_printf(out, "{\"compile_seconds\": %.3g", machine_thread_seconds() - began);
    lq_status status = json_get(order, "template") || !rules
                           ? write_chat(order, rules, memory, out, error)
                           : write_grammar(order, rules, out, error);
    grammar_release(rules);
    return status;
}

int main(int argc, char **argv) {
    lq_error error;
    lq_tokenizer_options options = LQ_TOKENIZER_OPTIONS_INIT;
    options.overrides = span_from(argc > 2 ? argv[2] : NULL);
    if (argc < 2) return EXIT_FAILURE;
    if (lq_tokenizer_open(argv[1], &options, &tokenizer, &error) != LQ_OK ||
        token_trie_open(tokenizer, lq_tokenizer_get_info(tokenizer)->vocabulary, &tokens, &error) !=
            LQ_OK) {
        fprintf(stderr, "%s\n", error.message);
        return EXIT_FAILURE;
    }
    char *line = NULL;
    size_t capacity = 0;
    for (ssize_t size; (size = getline(&line, &capacity, stdin)) > 0;) {
        arena memory = {0};
        buffer out = {0};
        if (answer((span){line, (size_t)size}, &memory, &out, &error) != LQ_OK) {
            out.size = 0;
            buffer_append_string(&out, "{\"error\": ");
            json_write_string(&out, span_from(error.message));
        }
        printf("%s}\n", buffer_string(&out));
        fflush(stdout);
        buffer_free(&out);
        arena_free(&memory);
    }
    free(line);
    compile_cache_free(&cache);
    token_trie_close(tokens);
    lq_tokenizer_close(tokenizer);
    return EXIT_SUCCESS;
}
