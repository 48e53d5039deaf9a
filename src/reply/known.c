/* The formats of models that publish no response_template, and how each is recognised. */
#include "reply/format.h"

#include "base/size.h"

#define JSON(...) #__VA_ARGS__

typedef struct known_format {
    const char *signs[2]; /* a chat template that has all of these is of this format */
    const char *fields;
    call_syntax syntax;
} known_format;

// clang-format off
#define NAMED_CALL JSON("transform": {"name": "{name}", "arguments": "{content}"})

static const known_format reasoning_formats[] = {
    {.signs = {"<|channel|>analysis"}, // gpt-oss
     .fields = JSON(
         "thinking": {"open": "<|channel|>analysis<|message|>",
                      "close_pattern": "<\\|end\\|>(?:<\\|start\\|>assistant)?", "join": "\n"},
         "content": {"open_pattern": "<\\|channel\\|>(?:final|commentary)(?: ?<\\|constrain\\|>(?:json|JSON))?<\\|message\\|>",
                   "close_pattern": "<\\|end\\|>(?:<\\|start\\|>assistant)?|<\\|return\\|>", "join": "\n"})},
    {.signs = {"<|channel>thought"}, // Gemma 4
     .fields = JSON("thinking": {"open": "<|channel>thought\n", "close": "<channel|>"})},
    {.signs = {"[THINK]"}, // Magistral
     .fields = JSON("thinking": {"open": "[THINK]", "close": "[/THINK]"})},
    {.signs = {"<think>", "<response>"}, // Granite 3.3
     .fields = JSON("thinking": {"open": "<think>", "close_pattern": "</think>\\n{0,2}"},
                    "response": {"open": "<response>", "close": "</response>"})},
    {.signs = {"think>"},
     .fields = JSON("thinking": {"open_pattern": "\\n?<think>", "close_pattern": "</think>\\n{0,2}"})},
};

#define GLM_FIELDS JSON( \
    "tool_calls": {"open_pattern": "<tool_call>\\s*(?P<name>[^\\s<]+)", "close": "</tool_call>", \
                   "content": "xml-inline", \
                   "content_args": {"tag_pattern": "<arg_key>(?P<key>.*?)</arg_key>\\s*<arg_value>(?P<value>.*?)</arg_value>"},) \
    NAMED_CALL "}"
#define GLM_SYNTAX(gap) { \
    .trigger = "<tool_call>", .separator = (gap), .before_name = "<tool_call>", .after_name = (gap), \
    .after_arguments = "</tool_call>", .before_key = "<arg_key>", \
    .after_key = "</arg_key>" gap "<arg_value>", .after_value = "</arg_value>" gap, \
    .forbidden = "</arg_value>|</tool_call>"}

#define LISTED_SYNTAX(marker) { \
    .trigger = (marker), .opening = marker " ?\\[", .separator = ", ", .closing = "\\]", \
    .before_name = "\\{\"name\": \"", .after_name = "\", \"arguments\": ", .after_arguments = "\\}"}

#define DEEPSEEK_SYNTAX .trigger = "<｜tool▁calls?▁begin｜>", .opening = "<｜tool▁calls▁begin｜>", \
    .closing = "<｜tool▁calls▁end｜>"

/* The first that fits is taken. */
static const known_format call_formats[] = {
    {.signs = {"<|channel|>commentary"}, // gpt-oss
     .fields = JSON(
         "tool_calls": {"open_pattern": "(?:<\\|channel\\|>(?:commentary|analysis))? to=functions\\.(?P<name>[^\\s<]+)(?:<\\|channel\\|>\\w+)? ?(?:<\\|constrain\\|>)?\\w*<\\|message\\|>",
                        "close_pattern": "<\\|call\\|>(?:<\\|start\\|>assistant)?", "content": "json",) NAMED_CALL "}",
     .syntax = {.lead = "<\\|channel\\|>commentary", .trigger = " to=functions\\.",
                .before_name = " to=functions\\.",
                .after_name = "(?:<\\|channel\\|>commentary)?(?: | ?<\\|constrain\\|>)json<\\|message\\|>"}},
    {.signs = {"<|tool_call>call:"}, // Gemma 4
     .fields = JSON(
         "tool_calls": {"open_pattern": "<\\|tool_call>call:(?P<name>[^\\s{<]+)", "close": "<tool_call|>",
                        "content": "json",
                        "content_args": {"unquoted_keys": true, "string_delims": [["<|\"|>", "<|\"|>"]]},) NAMED_CALL "}",
     .syntax = {.trigger = "<\\|tool_call>", .separator = "", .before_name = "<\\|tool_call>call:",
                .after_arguments = "<tool_call\\|>", .quote = "<\\|\"\\|>"}},
    {.signs = {"<tool_call>", "<parameter="}, // Qwen3-Coder and Qwen3.5
     .fields = JSON(
         "tool_calls": {"open_pattern": "<tool_call>\\s*<function=(?P<name>[^>\\n]+)>",
                        "close_pattern": "</function>\\s*</tool_call>", "content": "xml-inline",
                        "content_args": {"tag_pattern": "<parameter=(?P<key>[^>\\n]+)>\\n?(?P<value>.*?)\\n?</parameter>"},) NAMED_CALL "}",
     .syntax = {.trigger = "<tool_call>", .separator = "\\n", .before_name = "<tool_call>\\n<function=",
                .after_name = ">\\n", .after_arguments = "</function>\\n</tool_call>",
                .before_key = "<parameter=", .after_key = ">\\n", .after_value = "\\n</parameter>\\n",
                .forbidden = "</parameter>|</tool_call>"}},
    {.signs = {"<tool_call>", "</arg_key><arg_value>"}, .fields = GLM_FIELDS, .syntax = GLM_SYNTAX("")},
    {.signs = {"<tool_call>", "<arg_key>"}, .fields = GLM_FIELDS, .syntax = GLM_SYNTAX("\\n")},
    {.signs = {"<tool_call>", "arguments"}, // Hermes, Qwen2.5, Qwen3 and Granite 4
     .fields = JSON("tool_calls": {"open": "<tool_call>", "close": "</tool_call>", "content": "json"}),
     .syntax = {.trigger = "<tool_call>", .separator = "\\n", .before_name = "<tool_call>\\n\\{\"name\": \"",
                .after_name = "\", \"arguments\": ", .after_arguments = "\\}\\n</tool_call>"}},
    {.signs = {"[TOOL_CALLS]", "[ARGS]"}, // Mistral, from its tokenizer 11
     .fields = JSON(
         "tool_calls": {"open_pattern": "\\[TOOL_CALLS\\](?P<name>[^\\s\\[]+)(?:\\[CALL_ID\\]\\w+)?\\[ARGS\\]",
                        "close_pattern": "(?=\\[TOOL_CALLS\\])", "content": "json",) NAMED_CALL "}",
     .syntax = {.trigger = "\\[TOOL_CALLS\\]", .separator = "", .before_name = "\\[TOOL_CALLS\\]",
                .after_name = "\\[ARGS\\]"}},
    {.signs = {"[TOOL_CALLS]"}, // Mistral
     .fields = JSON("tool_calls": {"open": "[TOOL_CALLS]", "content": "json"}),
     .syntax = LISTED_SYNTAX("\\[TOOL_CALLS\\]")},
    {.signs = {"<|start_of_role|>", "tools"}, // Granite 3
     .fields = JSON("tool_calls": {"open": ["<|tool_call|>", "<tool_call>"], "content": "json"}),
     .syntax = LISTED_SYNTAX("<(?:\\|tool_call\\||tool_call)>")},
    {.signs = {"<｜tool▁sep｜>", "```json"}, // DeepSeek V3 and R1
     .fields = JSON(
         "tool_calls": {"open_pattern": "(?:<｜tool▁calls▁begin｜>\\s*)?<｜tool▁call▁begin｜>function<｜tool▁sep｜>(?P<name>[^\\s<]+)\\s*```json",
                        "close_pattern": "```\\s*<｜tool▁call▁end｜>(?:\\s*<｜tool▁calls▁end｜>)?", "content": "json",) NAMED_CALL "}",
     .syntax = {DEEPSEEK_SYNTAX, .separator = "\\n", .before_name = "<｜tool▁call▁begin｜>function<｜tool▁sep｜>",
                .after_name = "\\n```json\\n", .after_arguments = "\\n```<｜tool▁call▁end｜>"}},
    {.signs = {"<｜tool▁sep｜>"}, // DeepSeek V3.1
     .fields = JSON(
         "tool_calls": {"open_pattern": "(?:<｜tool▁calls▁begin｜>\\s*)?<｜tool▁call▁begin｜>(?P<name>[^\\s<]+)<｜tool▁sep｜>",
                        "close_pattern": "<｜tool▁call▁end｜>(?:\\s*<｜tool▁calls▁end｜>)?", "content": "json",) NAMED_CALL "}",
     .syntax = {DEEPSEEK_SYNTAX, .separator = "", .before_name = "<｜tool▁call▁begin｜>",
                .after_name = "<｜tool▁sep｜>", .after_arguments = "<｜tool▁call▁end｜>"}},
    {.signs = {"<|start_header_id|>", "\"parameters\": "}, // Llama 3
     .fields = JSON(
         "tool_calls": {"open_pattern": "(?:<\\|python_tag\\|>)?\\{\\s*(?:\"type\":\\s*\"function\",\\s*)?\"name\":\\s*\"(?P<name>[^\"]+)\",\\s*\"(?:parameters|arguments)\":",
                        "close_pattern": "\\}\\s*(?:;\\s*(?=\\{)|\\Z)", "content": "json",) NAMED_CALL "}",
     .syntax = {.before_name = "\\{\"name\": \"", .after_name = "\", \"parameters\": ",
                .after_arguments = "\\}"}},
};

/* What these families' templates write just before an answer. */
static const char anchors[] = JSON(
    "start_anchor": ["<|im_start|>assistant\n", "<|assistant|>", "<|end_of_role|>", "<|end_header_id|>\n\n",
                     "[/INST]", "[/TOOL_RESULTS]", "<｜Assistant｜>", "<｜tool▁outputs▁end｜>",
                     "<|turn>model\n", "<tool_response|>", "<|start|>assistant"]);
// clang-format on

static const known_format *find(const known_format *formats, size_t count, span chat_template) {
                        for (const known_format *each = formats; each < formats + count; each++) {
                            bool fits = true;
                            for (size_t i = 0; fits && i < COUNT_OF(each->signs) && each->signs[i];
                                 i++)
                                fits = span_find(chat_template, span_from(each->signs[i])) !=
                                       NOT_FOUND;
                            if (fits) return each;
                        }
                        return NULL;
}

void format_recognize(span chat_template, buffer *description, const call_syntax **syntax) {
                        const known_format *reasoning =
                            find(reasoning_formats, COUNT_OF(reasoning_formats), chat_template);
                        const known_format *calls =
                            find(call_formats, COUNT_OF(call_formats), chat_template);
                        *syntax = calls ? &calls->syntax : NULL;
                        buffer_printf(description, "{%s, \"fields\": {", anchors);
                        if (reasoning) buffer_printf(description, "%s, ", reasoning->fields);
                        if (calls) buffer_printf(description, "%s, ", calls->fields);
                        buffer_printf(description,
                                      "\"text\": {\"content_args\": {\"strip\": %s}}}}",
                                      reasoning || calls ? "true" : "false");
}
