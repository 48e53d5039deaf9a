/* The transformers classes, with the defaults of version 4.57. */
#include "tokenizer/classes/classes.h"

#include "base/size.h"

#define ROLE(name, text) "\"" #name "_token\": \"" text "\", "
#define NO_TYPE_IDS "\"model_input_names\": []"

#define GPT2_ROLES ROLE(bos, "<|endoftext|>") ROLE(eos, "<|endoftext|>") ROLE(unk, "<|endoftext|>")
#define PIECE_ROLES ROLE(bos, "<s>") ROLE(eos, "</s>") ROLE(unk, "<unk>")
#define T5_ROLES ROLE(eos, "</s>") ROLE(unk, "<unk>") ROLE(pad, "<pad>")
#define MASKED_ROLES PIECE_ROLES ROLE(pad, "<pad>") ROLE(mask, "<mask>")
#define FAIRSEQ_ROLES MASKED_ROLES ROLE(sep, "</s>") ROLE(cls, "<s>")
#define BERT_MARKS ROLE(sep, "[SEP]") ROLE(cls, "[CLS]") ROLE(mask, "[MASK]")
#define BERT_DEFAULTS                                                               \
    BERT_MARKS ROLE(unk, "[UNK]")                                                   \
        ROLE(pad, "[PAD]") "\"do_lower_case\": true, \"do_basic_tokenize\": true, " \
                           "\"tokenize_chinese_chars\": true"
#define ROBERTA_DEFAULTS \
    FAIRSEQ_ROLES "\"add_prefix_space\": false, \"trim_offsets\": true, " NO_TYPE_IDS
#define LEFT_WITH_BOS "\"add_bos_token\": true, \"padding_side\": \"left\", " NO_TYPE_IDS
#define T5_DEFAULTS T5_ROLES "\"extra_ids\": 100, " NO_TYPE_IDS

/* The slow classes that lower the text do so before they look for added tokens. */
static lq_status lower_early(folder *source, lq_error *error) {
    if (!source->is_slow || !setting_is_on(source, "do_lower_case")) return LQ_OK;
    return add_early_lowering(source->tokenizer, error);
}

static const tokenizer_class classes[] = {
    {"PreTrainedTokenizer", "", ""},
    {"AlbertTokenizer", " albert ",
     BERT_MARKS ROLE(bos, "[CLS]") ROLE(eos, "[SEP]") ROLE(unk, "<unk>")
         ROLE(pad, "<pad>") "\"do_lower_case\": true, \"remove_space\": true",
     "spiece.model", albert_load, NULL, lower_early, .mask_strips = true},
    {"BartTokenizer", " bart ", ROBERTA_DEFAULTS, "vocab.json", roberta_load, roberta_amend,
     .role_flags.normalized = true, .mask_strips = true},
    {"BertTokenizer", " bert ", BERT_DEFAULTS, "vocab.txt", bert_load, bert_amend, lower_early},
    {"ByT5Tokenizer", "", T5_ROLES "\"extra_ids\": 125, " NO_TYPE_IDS, NULL, byt5_load,
     .role_flags = {.normalized = true, .lstrip = true, .rstrip = true}, .is_always_slow = true},
    {"CLIPTokenizer", " clip clip_text_model ",
     ROLE(bos, "<|startoftext|>") ROLE(eos, "<|endoftext|>") ROLE(unk, "<|endoftext|>")
         ROLE(pad, "<|endoftext|>") NO_TYPE_IDS,
     "vocab.json", clip_load, NULL, clip_complete, .role_flags.normalized = true},
    {"CodeLlamaTokenizer", "", PIECE_ROLES LEFT_WITH_BOS, .amend = llama_amend},
    {"DistilBertTokenizer", " distilbert ", BERT_DEFAULTS ", " NO_TYPE_IDS, "vocab.txt", bert_load,
     bert_amend, lower_early},
    {"ElectraTokenizer", " electra ", BERT_DEFAULTS, "vocab.txt", bert_load, bert_amend,
     lower_early},
    {"GemmaTokenizer", " gemma gemma2 gemma3 gemma3_text ",
     ROLE(bos, "<bos>") ROLE(eos, "<eos>") ROLE(unk, "<unk>") ROLE(pad, "<pad>") LEFT_WITH_BOS,
     .amend = llama_amend},
    {"GPT2Tokenizer", " gpt2 gpt_bigcode gpt_neo gptj opt starcoder2 ", GPT2_ROLES NO_TYPE_IDS,
     "vocab.json", gpt2_load, .role_flags.normalized = true},
    {"GPTNeoXTokenizer", " gpt_neox mpt ", GPT2_ROLES NO_TYPE_IDS, .amend = llama_amend},
    {"LlamaTokenizer", " llama mistral mixtral phi3 ", PIECE_ROLES LEFT_WITH_BOS, "tokenizer.model",
     llama_load, llama_amend, .role_flags.special = true, .converts_for_prefix = true},
    {"MT5Tokenizer", " mt5 ", T5_DEFAULTS, "spiece.model", t5_load, t5_amend,
     .role_flags.special = true, .converts_for_prefix = true},
    {"Qwen2Tokenizer", " qwen2 qwen2_moe qwen2_vl qwen2_5_vl qwen3 qwen3_moe ",
     ROLE(eos, "<|endoftext|>") ROLE(unk, "<|endoftext|>") ROLE(pad, "<|endoftext|>") NO_TYPE_IDS,
     "vocab.json", qwen2_load, .role_flags.special = true},
    {"RobertaTokenizer", " roberta ", ROBERTA_DEFAULTS, "vocab.json", roberta_load, roberta_amend,
     .role_flags.normalized = true, .mask_strips = true},
    {"T5Tokenizer", " t5 umt5 ", T5_DEFAULTS, "spiece.model", t5_load, t5_amend,
     .role_flags.special = true, .converts_for_prefix = true},
    {"XLMRobertaTokenizer", " xlm-roberta ", FAIRSEQ_ROLES NO_TYPE_IDS, "sentencepiece.bpe.model",
     xlm_roberta_load, .mask_strips = true},
    {"XLNetTokenizer", " xlnet ",
     MASKED_ROLES ROLE(sep, "<sep>")
         ROLE(cls, "<cls>") "\"remove_space\": true, "
                            "\"additional_special_tokens\": [\"<eop>\", \"<eod>\"], "
                            "\"padding_side\": \"left\"",
     "spiece.model", xlnet_load, xlnet_amend, lower_early, .mask_strips = true},
};

const char *tokenizer_class_name(size_t index) {
    return index < COUNT_OF(classes) ? classes[index].name : NULL;
}

const tokenizer_class *class_named(span name) {
    if (span_ends_with(name, SPAN("Fast"))) name.size -= strlen("Fast");
    for (size_t i = 0; i < COUNT_OF(classes); i++)
        if (span_is(name, classes[i].name)) return &classes[i];
    return NULL;
}

const tokenizer_class *class_for_model_type(span type) {
    for (size_t i = 0; i < COUNT_OF(classes); i++)
        for (const char *at = classes[i].model_types; *at && at[1]; at = strchr(at + 1, ' '))
            if (span_equal(type, (span){at + 1, strcspn(at + 1, " ")})) return &classes[i];
    return NULL;
}
