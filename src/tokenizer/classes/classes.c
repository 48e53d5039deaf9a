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
#define BERT_SWITCHES \
    "\"do_lower_case\": true, \"do_basic_tokenize\": true, \"tokenize_chinese_chars\": true"
#define BERT_DEFAULTS BERT_MARKS ROLE(unk, "[UNK]") ROLE(pad, "[PAD]") BERT_SWITCHES
#define FROM(code) "\"src_lang\": \"" code "\", " NO_TYPE_IDS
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
    {.name = "PreTrainedTokenizer", .model_types = " modernbert ", .defaults = ""},
    {.name = "AlbertTokenizer",
     .model_types = " albert ",
     .defaults = BERT_MARKS ROLE(bos, "[CLS]") ROLE(eos, "[SEP]") ROLE(unk, "<unk>")
         ROLE(pad, "<pad>") "\"do_lower_case\": true, \"remove_space\": true",
     .file = "spiece.model",
     .load = albert_load,
     .amend = NULL,
     .complete = lower_early,
     .mask_strips = true},
    {.name = "BartTokenizer",
     .model_types = " bart ",
     .defaults = ROBERTA_DEFAULTS,
     .file = "vocab.json",
     .load = roberta_load,
     .amend = roberta_amend,
     .role_flags.normalized = true,
     .mask_strips = true},
    {.name = "BertTokenizer",
     .model_types = " bert nomic_bert ",
     .defaults = BERT_DEFAULTS,
     .file = "vocab.txt",
     .load = bert_load,
     .amend = bert_amend,
     .complete = lower_early},
    {.name = "ByT5Tokenizer",
     .model_types = "",
     .defaults = T5_ROLES "\"extra_ids\": 125, " NO_TYPE_IDS,
     .file = NULL,
     .load = byt5_load,
     .role_flags = {.normalized = true, .lstrip = true, .rstrip = true},
     .is_always_slow = true},
    {.name = "CamembertTokenizer",
     .model_types = " camembert ",
     .defaults = FAIRSEQ_ROLES "\"additional_special_tokens\": [\"<s>NOTUSED\", \"</s>NOTUSED\", "
                               "\"<unk>NOTUSED\"], " NO_TYPE_IDS,
     .file = "sentencepiece.bpe.model",
     .load = camembert_load,
     .mask_strips = true},
    {.name = "CLIPTokenizer",
     .model_types = " clip clip_text_model ",
     .defaults = ROLE(bos, "<|startoftext|>") ROLE(eos, "<|endoftext|>") ROLE(unk, "<|endoftext|>")
         ROLE(pad, "<|endoftext|>") NO_TYPE_IDS,
     .file = "vocab.json",
     .load = clip_load,
     .amend = NULL,
     .complete = clip_complete,
     .role_flags.normalized = true},
    {.name = "CodeLlamaTokenizer",
     .model_types = "",
     .defaults = PIECE_ROLES LEFT_WITH_BOS,
     .amend = llama_amend},
    {.name = "DebertaV2Tokenizer",
     .model_types = " deberta-v2 ",
     .defaults = BERT_MARKS ROLE(bos, "[CLS]") ROLE(eos, "[SEP]") ROLE(unk, "[UNK]")
         ROLE(pad, "[PAD]") "\"do_lower_case\": false",
     .file = "spm.model",
     .load = deberta_v2_load,
     .normalized_role = "unk_token"},
    {.name = "DistilBertTokenizer",
     .model_types = " distilbert ",
     .defaults = BERT_DEFAULTS ", " NO_TYPE_IDS,
     .file = "vocab.txt",
     .load = bert_load,
     .amend = bert_amend,
     .complete = lower_early},
    {.name = "ElectraTokenizer",
     .model_types = " electra ",
     .defaults = BERT_DEFAULTS,
     .file = "vocab.txt",
     .load = bert_load,
     .amend = bert_amend,
     .complete = lower_early},
    {.name = "GemmaTokenizer",
     .model_types = " gemma gemma2 gemma3 gemma3_text ",
     .defaults =
         ROLE(bos, "<bos>") ROLE(eos, "<eos>") ROLE(unk, "<unk>") ROLE(pad, "<pad>") LEFT_WITH_BOS,
     .file = "tokenizer.model",
     .load = gemma_load,
     .amend = llama_amend,
     .role_flags.special = true},
    {.name = "GPT2Tokenizer",
     .model_types = " gpt2 gpt_bigcode gpt_neo gptj opt starcoder2 ",
     .defaults = GPT2_ROLES NO_TYPE_IDS,
     .file = "vocab.json",
     .load = gpt2_load,
     .role_flags.normalized = true},
    {.name = "GPTNeoXTokenizer",
     .model_types = " gpt_neox mpt ",
     .defaults = GPT2_ROLES NO_TYPE_IDS,
     .amend = llama_amend},
    {.name = "LlamaTokenizer",
     .model_types = " llama mistral mixtral phi3 ",
     .defaults = PIECE_ROLES LEFT_WITH_BOS,
     .file = "tokenizer.model",
     .load = llama_load,
     .amend = llama_amend,
     .role_flags.special = true,
     .converts_for_prefix = true},
    {.name = "M2M100Tokenizer",
     .model_types = " m2m_100 ",
     .defaults = PIECE_ROLES ROLE(pad, "<pad>") ROLE(sep, "</s>") FROM("en"),
     .file = "sentencepiece.bpe.model",
     .load = m2m_100_load,
     .complete = m2m_100_complete,
     .is_always_slow = true},
    {.name = "MarianTokenizer",
     .model_types = " marian ",
     .defaults = T5_ROLES "\"model_max_length\": 512, " NO_TYPE_IDS,
     .file = "source.spm",
     .load = marian_load,
     .complete = marian_complete,
     .is_always_slow = true,
     .has_target_side = true},
    {.name = "MBart50Tokenizer",
     .model_types = "",
     .defaults = T5_ROLES ROLE(sep, "</s>") ROLE(cls, "<s>") ROLE(mask, "<mask>") FROM("en_XX"),
     .file = "sentencepiece.bpe.model",
     .load = mbart50_load,
     .amend = mbart50_amend,
     .complete = mbart50_complete,
     .mask_strips = true,
     .normalized_role = "mask_token"},
    {.name = "MBartTokenizer",
     .model_types = " mbart ",
     .defaults = FAIRSEQ_ROLES FROM("en_XX"),
     .file = "sentencepiece.bpe.model",
     .load = mbart_load,
     .amend = mbart_amend,
     .complete = mbart_complete,
     .mask_strips = true},
    {.name = "MPNetTokenizer",
     .model_types = " mpnet ",
     .defaults = FAIRSEQ_ROLES ROLE(unk, "[UNK]") BERT_SWITCHES ", " NO_TYPE_IDS,
     .file = "vocab.txt",
     .load = mpnet_load,
     .amend = mpnet_amend,
     .complete = lower_early,
     .mask_strips = true},
    {.name = "MT5Tokenizer",
     .model_types = " mt5 ",
     .defaults = T5_DEFAULTS,
     .file = "spiece.model",
     .load = t5_load,
     .amend = t5_amend,
     .role_flags.special = true,
     .converts_for_prefix = true},
    {.name = "NllbTokenizer",
     .model_types = "",
     .defaults = FAIRSEQ_ROLES FROM("eng_Latn"),
     .file = "sentencepiece.bpe.model",
     .load = nllb_load,
     .complete = nllb_complete,
     .mask_strips = true,
     .normalized_role = "mask_token"},
    {.name = "Qwen2Tokenizer",
     .model_types = " qwen2 qwen2_moe qwen2_vl qwen2_5_vl qwen3 qwen3_moe qwen3_next qwen3_vl"
                    " qwen3_vl_moe ",
     .defaults = ROLE(eos, "<|endoftext|>") ROLE(unk, "<|endoftext|>") ROLE(pad, "<|endoftext|>")
         NO_TYPE_IDS,
     .file = "vocab.json",
     .load = qwen2_load,
     .role_flags.special = true},
    {.name = "RobertaTokenizer",
     .model_types = " roberta ",
     .defaults = ROBERTA_DEFAULTS,
     .file = "vocab.json",
     .load = roberta_load,
     .amend = roberta_amend,
     .role_flags.normalized = true,
     .mask_strips = true},
    {.name = "T5Tokenizer",
     .model_types = " t5 umt5 ",
     .defaults = T5_DEFAULTS,
     .file = "spiece.model",
     .load = t5_load,
     .amend = t5_amend,
     .role_flags.special = true,
     .converts_for_prefix = true},
    {.name = "TokenizersBackend", .model_types = "", .defaults = ""}, // version 5's generic one
    {.name = "XLMRobertaTokenizer",
     .model_types = " xlm-roberta ",
     .defaults = FAIRSEQ_ROLES NO_TYPE_IDS,
     .file = "sentencepiece.bpe.model",
     .load = xlm_roberta_load,
     .mask_strips = true},
    {.name = "XLNetTokenizer",
     .model_types = " xlnet ",
     .defaults = MASKED_ROLES ROLE(sep, "<sep>")
         ROLE(cls, "<cls>") "\"remove_space\": true, "
                            "\"additional_special_tokens\": [\"<eop>\", \"<eod>\"], "
                            "\"padding_side\": \"left\"",
     .file = "spiece.model",
     .load = xlnet_load,
     .amend = xlnet_amend,
     .complete = lower_early,
     .mask_strips = true},
};

const char *tokenizer_class_name(size_t index) {
    return index < COUNT_OF(classes) ? classes[index].name : NULL;
}

bool class_has_type_ids_in_5(span name) {
    static const char *const beginnings[] = {"BertTokenizer", "ConvBert",   "Deberta", "DPR",
                                             "Electra",       "LayoutLM",   "Lxmert",  "MarkupLM",
                                             "MobileBert",    "SqueezeBert"};
    for (size_t i = 0; i < COUNT_OF(beginnings); i++)
        if (span_starts_with(name, span_from(beginnings[i]))) return true;
    return false;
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
