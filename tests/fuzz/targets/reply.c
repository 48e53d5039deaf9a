/* An answer in a known format, or after a response_template and a NUL. Its parts must be the same
 * whole and in pieces. */
#include "fuzz.h"

#include "base/size.h"
#include "base/utf8.h"
#include "reply/parser.h"

static const char *const families[] = {
    "</think> <tool_call> arguments",       "<tool_call> <parameter=",
    "<|channel>thought <|tool_call>call:",  "<|channel|>analysis <|channel|>commentary",
    "<|start_header_id|> \"parameters\": ", "[TOOL_CALLS] [ARGS]"};

static const char tools_text[] = "[{\"name\": \"f\", \"parameters\": {\"properties\": {\"a\": "
                                 "{\"type\": [\"integer\", \"null\"]}, "
                                 "\"b\": {\"$ref\": \"#\"}}, \"type\": \"object\"}}]";

static void parse(const reply_plan *plan, span text, size_t piece, arena *memory, buffer *out) {
    reply_parser parser;
    require(reply_parser_open(&parser, plan, NULL) == LQ_OK);
    for (size_t at = 0; at < text.size; at += piece) {
        require(reply_parser_feed(&parser, span_slice(text, at, min_size(at + piece, text.size)),
                                  NULL) == LQ_OK);
        require_utf8(reply_parser_text(&parser, ROLE_CONTENT));
    }
    require(reply_parser_finish(&parser, false, NULL) == LQ_OK);
    json_write_string(out, reply_parser_text(&parser, ROLE_CONTENT));
    json_write_string(out, reply_parser_text(&parser, ROLE_REASONING));
    for (size_t i = 0; i < parser.calls.count; i++) {
        const json *arguments = NULL;
        require(json_parse(memory, parser.calls.items[i].arguments, &arguments, NULL) == LQ_OK);
        require(arguments->type == JSON_OBJECT);
        buffer_append(out, parser.calls.items[i].id);
    }
    reply_parser_close(&parser);
}

lq_status fuzz_one(span input, arena *memory, lq_error *error) {
    size_t family = take_choice(&input) % (COUNT_OF(families) + 1),
           piece = 1 + take_choice(&input) % 8;
    TRY(utf8_check(input, LQ_ERROR_INPUT, error));
    buffer description = {0}, whole = {0}, pieces = {0};
    const call_syntax *syntax = NULL;
    bool is_own = family == COUNT_OF(families);
    if (is_own) {
        buffer_append(&description,
                      span_slice(input, 0, min_size(span_find(input, (span){"", 1}), input.size)));
        input = span_after(input, description.size);
    } else {
        format_recognize(span_from(families[family]), &description, &syntax);
    }
    reply_format *format = NULL;
    lq_status status = format_open(buffer_span(&description), syntax, is_own, NULL, &format, error);
    buffer_free(&description);
    TRY(status);
    const json *tools = NULL;
    reply_plan plan = {.format = format, .prefix = SPAN("")};
    require(json_parse(memory, span_from(tools_text), &tools, NULL) == LQ_OK);
    require(tools_read(memory, tools, &plan.tools, NULL) == LQ_OK);
    parse(&plan, input, input.size + 1, memory, &whole);
    parse(&plan, input, piece, memory, &pieces);
    // A checkpoint's own patterns may be past the limits within which that holds.
    require(is_own || span_equal(buffer_span(&whole), buffer_span(&pieces)));
    buffer_free(&whole);
    buffer_free(&pieces);
    cached_release(&format->shared);
    return LQ_OK;
}
