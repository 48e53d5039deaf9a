#include "tokenizer/moses/tables.h"

#include "base/size.h"
#include "base/unicode.h"

#include <oniguruma.h>
#include <utf8proc.h>

enum { DOTTED_CIRCLE = 0x25CC }; /* which sacremoses' lists hold by accident */

typedef uint32_t code_range[2];

static bool in_ranges(uint32_t code, const code_range *ranges, size_t count) {
    for (size_t i = 0; i < count && code >= ranges[i][0]; i++)
        if (code <= ranges[i][1]) return true;
    return false;
}

/* sacremoses' lists leave out Han characters, Hangul syllables and all that is past U+FFFF. */
static bool is_listed(uint32_t code) {
    static const code_range unlisted[] = {{0x3005, 0x3007},   {0x3021, 0x3029}, {0x3038, 0x303B},
                                          {0x3400, 0x9FFF},   {0xAC00, 0xD7A3}, {0xF900, 0xFAFF},
                                          {0x10000, 0x10FFFF}};
    return !in_ranges(code, unlisted, COUNT_OF(unlisted));
}

static bool has_property(uint32_t code, OnigCtype property) {
    return code == DOTTED_CIRCLE ||
           (is_listed(code) && ONIGENC_IS_CODE_CTYPE(ONIG_ENCODING_UTF8, code, property));
}

bool moses_is_letter(uint32_t code) {
    return has_property(code, ONIGENC_CTYPE_ALPHA);
}

bool moses_is_alphanumeric(uint32_t code) {
    return has_property(code, ONIGENC_CTYPE_ALNUM);
}

bool moses_is_lower(uint32_t code) {
    return has_property(code, ONIGENC_CTYPE_LOWER);
}

bool moses_is_number(uint32_t code) {
    return is_listed(code) && unicode_is_number(code);
}

bool moses_is_currency(uint32_t code) {
    return is_listed(code) && utf8proc_category((int32_t)code) == UTF8PROC_CATEGORY_SC;
}

bool moses_is_cjk(uint32_t code) {
    static const code_range ranges[] = {{0x1100, 0x11FF},   {0x2E80, 0xA4CF},   {0xA840, 0xA87F},
                                        {0xAC00, 0xD7AF},   {0xF900, 0xFAFF},   {0xFE30, 0xFE4F},
                                        {0xFF65, 0xFFDC},   {0x17000, 0x18AFF}, {0x1B000, 0x1B12F},
                                        {0x1B170, 0x1B2FF}, {0x20000, 0x2FFFF}};
    return in_ranges(code, ranges, COUNT_OF(ranges));
}

static bool holds_one_that(bool answer, character_class *belongs, span text) {
    for (size_t at = 0; at < text.size;)
        if (belongs(unicode_next(text, &at)) == answer) return true;
    return false;
}

bool moses_all(character_class *belongs, span text) {
    return !holds_one_that(false, belongs, text);
}

bool moses_any(character_class *belongs, span text) {
    return holds_one_that(true, belongs, text);
}

/* Each list has a space on both sides of every word. */
static const char common_prefixes[] =
    " A B C D E F G H I J K L M N O P Q R S T U V W X Y Z Adj Adm Adv Asst Bart Bldg Brig Bros "
    "Capt Cmdr Col Comdr Con Corp Cpl DR Dr Ens Gen Gov Hon Hosp Insp Lt MM MR MRS MS Maj Messrs "
    "Mlle Mme Mr Mrs Ms Msgr Op Ord Pfc Ph Prof Pvt Rep Reps Res Rev Rt Sen Sens Sfc Sgt Sr St "
    "Supt Surg v vs Nos Nr ";
static const char english_prefixes[] =
    " Drs Hr i.e rev e.g Jan Feb Mar Apr Jun Jul Aug Sep Oct Nov Dec ";
static const char german_prefixes[] =
    " a b c d e f g h i j k l m n o p q r s t u w x y z II III IV VI VII VIII IX XI XII XIII XIV "
    "XV XVI XVII XVIII XIX XX ii iii iv vi vii viii ix xi xii xiii xiv xv xvi xvii xviii xix xx "
    "Mio Mrd bzw usw d.h z.B u.a etc MwSt ggf d.J D.h m.E vgl I.F z.T sogen ff u.E g.U g.g.A "
    "c.-à-d Buchst u.s.w sog u.ä Std evtl Zt Chr u.U o.ä Ltd b.A z.Zt spp sen SA k.o jun i.H.v dgl "
    "dergl Co zzt usf s.p.a Dkr bzgl BSE No Art pp ca Ca ";

static bool lists(const char *words, span word) {
    char spaced[16] = {' '};
    if (word.size > sizeof spaced - 2) return false;
    memcpy(spaced + 1, word.data, word.size);
    spaced[word.size + 1] = ' ';
    return span_find(span_from(words), (span){spaced, word.size + 2}) != NOT_FOUND;
}

static bool is_digit(uint32_t code) {
    return code >= '0' && code <= '9';
}

prefix_kind moses_prefix(moses_language language, span stem) {
    if (lists(common_prefixes, stem)) return PREFIX_ALWAYS;
    if (language == MOSES_ENGLISH && lists(" No Art pp ", stem)) return PREFIX_BEFORE_NUMBER;
    if (language == MOSES_ENGLISH)
        return lists(english_prefixes, stem) ? PREFIX_ALWAYS : PREFIX_NONE;
    bool ordinal = stem.size <= 2 && stem.data[0] != '0' && moses_all(is_digit, stem);
    return ordinal || lists(german_prefixes, stem) ? PREFIX_ALWAYS : PREFIX_NONE;
}

const moses_escape moses_escapes[] = {
    {'&', "&amp;"},   {'|', "&#124;"}, {'<', "&lt;"},  {'>', "&gt;"},
    {'\'', "&apos;"}, {'"', "&quot;"}, {'[', "&#91;"}, {']', "&#93;"},
    {'|', "&bar;"},   {'[', "&bra;"},  {']', "&ket;"}, {0},
};

lq_status moses_language_of(span code, moses_language *language, lq_error *error) {
    *language = span_is(code, "de") ? MOSES_GERMAN : MOSES_ENGLISH;
    if (span_is(code, "en") || span_is(code, "de")) return LQ_OK;
    return fail(error, LQ_ERROR_UNSUPPORTED,
                "the language '%.*s' is not supported: Moses rules are here for en and de",
                SPAN_ARGS(code));
}
