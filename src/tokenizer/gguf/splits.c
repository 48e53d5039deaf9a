#include "tokenizer/gguf/splits.h"

#include "base/size.h"
#include "tokenizer/split/word_rules.h"

#define DIGITS(singly) "{\"type\": \"Digits\", \"individual_digits\": " #singly "}"

/* The letters that DeepSeek's first tokenizer lists. */
#define CASED_LETTERS                                                                            \
    "A-Za-z\u00B5\u00C0-\u00D6\u00D8-\u00F6\u00F8-\u01BA\u01BC-\u01BF\u01C4-\u0293\u0295-\u02AF" \
    "\u0370-\u0373\u0376\u0377\u037B-\u037D\u037F\u0386\u0388-\u038A\u038C\u038E-\u03A1"         \
    "\u03A3-\u03F5\u03F7-\u0481\u048A-\u052F\u0531-\u0556\u10A0-\u10C5\u13A0-\u13F5"             \
    "\u13F8-\u13FD\u1C90-\u1CBA\u1CBD-\u1CBF\u1D00-\u1D2B\u1D6B-\u1D77\u1D79-\u1D9A"             \
    "\u1E00-\u1F15\u1F18-\u1F1D\u1F20-\u1F45\u1F48-\u1F4D\u1F50-\u1F57\u1F59\u1F5B\u1F5D"        \
    "\u1F5F-\u1F7D\u1F80-\u1FB4\u1FB6-\u1FBC\u1FBE\u1FC2-\u1FC4\u1FC6-\u1FCC\u1FD0-\u1FD3"       \
    "\u1FD6-\u1FDB\u1FE0-\u1FEC\u1FF2-\u1FF4\u1FF6-\u1FFC\u2102\u2107\u210A-\u2113\u2115"        \
    "\u2119-\u211D\u2124\u2126\u2128\u212A-\u212D\u212F-\u2134\u2139\u213C-\u213F\u2145-\u2149"  \
    "\u214E\u2183\u2184\u2C00-\u2C7B\u2C7E-\u2CE4\u2CEB-\u2CEE\u2CF2\u2CF3\uA640-\uA66D"         \
    "\uA680-\uA69B\uA722-\uA76F\uA771-\uA787\uA78B-\uA78E\uAB70-\uABBF\uFB00-\uFB06"             \
    "\uFB13-\uFB17\uFF21-\uFF3A\uFF41-\uFF5A\U00010400-\U0001044F\U000104B0-\U000104D3"          \
    "\U000104D8-\U000104FB\U00010C80-\U00010CB2\U00010CC0-\U00010CF2\U000118A0-\U000118DF"       \
    "\U0001E900-\U0001E943"
#define EAST_ASIAN "[\u4E00-\u9FA5\u0800-\u4E00\uAC00-\uD7FF]+"

static const named_split splits[] = {
    {" gpt-2 phi-2 roberta-bpe ", .patterns = {GPT2_PATTERN}},
    {" mpt olmo modern-bert ", .patterns = {GPT2_PATTERN}, .composes = true},
    {" starcoder refact smollm ", DIGITS(true), .patterns = {GPT2_PATTERN}},
    {" command-r ", DIGITS(true), {GPT2_PATTERN}, .composes = true},
    {" falcon ",
     "{\"type\": \"Punctuation\", \"behavior\": \"Contiguous\"}",
     {GPT2_PATTERN},
     .after =
         DIGITS(false) ", {\"type\": \"Split\", \"pattern\": {\"Regex\": \"[0-9][0-9][0-9]\"}}"},
    {" llama-bpe llama3 llama-v3 lfm2 ", .patterns = {LLAMA3_PATTERN}, .ignores_merges = true,
     .adds_bos = true},
    {" smaug-bpe glm4 chatglm-bpe ", .patterns = {LLAMA3_PATTERN}, .ignores_merges = true},
    {" dbrx ", .patterns = {LLAMA3_PATTERN}},
    {" qwen2 deepseek-r1-qwen ", .patterns = {QWEN2_PATTERN}, .composes = true},
    {" qwen35 ", .patterns = {QWEN3_5_PATTERN}, .composes = true},
    {" tekken pixtral ", .patterns = {TEKKEN_PATTERN}, .ignores_merges = true, .adds_bos = true},
    {" gpt-4o llama4 ", .patterns = {O200K_PATTERN}, .ignores_merges = true},
    {" deepseek-llm ",
     .patterns = {"[\\r\\n]", "\\s?[" CASED_LETTERS "]+",
                  "\\s?[!-/:-~\uFF01-\uFF0F\uFF1A-\uFF5E\u2018-\u201F\u3000-\u3002]+", "\\s+$",
                  EAST_ASIAN, "\\p{N}"}},
    {" deepseek-coder ",
     .patterns = {"[\\r\\n]", "\\s?\\p{L}+", "\\s?\\p{P}+", EAST_ASIAN, "\\p{N}"}},
    {" deepseek-v3 ",
     .patterns = {"\\p{N}{1,3}", "[\u4E00-\u9FA5\u3040-\u30FF]+",
                  "[!-/:-@\\[-`{-~][A-Za-z]+|[^\\r\\n\\p{L}\\p{P}\\p{S}]?[\\p{L}\\p{M}]+|"
                  " ?[\\p{P}\\p{S}]+[\\r\\n]*|" SPACES}},
};

const named_split *split_named(span name) {
    for (const named_split *split = splits; split < splits + COUNT_OF(splits); split++)
        for (const char *word = split->names + 1; *word; word = strchr(word, ' ') + 1)
            if (span_equal(name, (span){word, strcspn(word, " ")})) return split;
    return NULL;
}

lq_status split_add_stages(const named_split *split, lq_tokenizer *tokenizer, lq_error *error) {
    buffer list = {0};
    if (split->before) buffer_printf(&list, "%s, ", split->before);
    for (size_t i = 0; i < MOST_PATTERNS && split->patterns[i]; i++) {
        buffer_append_string(&list, "{\"type\": \"Split\", \"pattern\": {\"Regex\": ");
        json_write_string(&list, span_from(split->patterns[i]));
        buffer_append_string(&list, "}}, ");
    }
    buffer_append_string(
        &list, "{\"type\": \"ByteLevel\", \"add_prefix_space\": false, \"use_regex\": false}");
    if (split->after) buffer_printf(&list, ", %s", split->after);
    const char *stages = buffer_string(&list);
    lq_status status = buffer_status(&list, error);
    if (status == LQ_OK)
        status = tokenizer_add_stages(
            tokenizer, error,
            "{\"normalizer\": %s, \"decoder\": {\"type\": \"ByteLevel\"}, "
            "\"pre_tokenizer\": {\"type\": \"Sequence\", \"pretokenizers\": [%s]}}",
            split->composes ? "{\"type\": \"NFC\"}" : "null", stages);
    buffer_free(&list);
    return status;
}
