/* The UnicodeScripts pre-tokenizer, on Oniguruma's tables. */
#include "tokenizer/split/splitter.h"

#include "base/size.h"
#include "tokenizer/characters.h"

#include <oniguruma.h>
#include <pthread.h>

/* The reference's scripts, the commonest first. Kana count as Han. */
static const char script_names[] =
    "Common Latin Han Cyrillic Arabic Hangul Devanagari Greek Hebrew Thai Inherited Adlam Ahom "
    "Anatolian_Hieroglyphs Armenian Avestan Balinese Bamum Bassa_Vah Batak Bengali Bhaiksuki "
    "Bopomofo Brahmi Braille Buginese Buhid Canadian_Aboriginal Carian Caucasian_Albanian "
    "Chakma Cham Cherokee Coptic Cuneiform Cypriot Deseret Duployan Egyptian_Hieroglyphs "
    "Elbasan Ethiopic Georgian Glagolitic Gothic Grantha Gujarati Gurmukhi Hanunoo Hatran "
    "Imperial_Aramaic Inscriptional_Pahlavi Inscriptional_Parthian Javanese Kaithi Kannada "
    "Kayah_Li Kharoshthi Khmer Khojki Khudawadi Lao Lepcha Limbu Linear_A Linear_B Lisu Lycian "
    "Lydian Mahajani Malayalam Mandaic Manichaean Marchen Meetei_Mayek Mende_Kikakui "
    "Meroitic_Cursive Meroitic_Hieroglyphs Miao Modi Mongolian Mro Multani Myanmar Nabataean "
    "New_Tai_Lue Newa Nko Ogham Ol_Chiki Old_Hungarian Old_Italic Old_North_Arabian Old_Permic "
    "Old_Persian Old_South_Arabian Old_Turkic Oriya Osage Osmanya Pahawh_Hmong Palmyrene "
    "Pau_Cin_Hau Phags_Pa Phoenician Psalter_Pahlavi Rejang Runic Samaritan Saurashtra Sharada "
    "Shavian Siddham SignWriting Sinhala Sora_Sompeng Sundanese Syloti_Nagri Syriac Tagalog "
    "Tagbanwa Tai_Le Tai_Tham Tai_Viet Takri Tamil Tangut Telugu Thaana Tibetan Tifinagh "
    "Tirhuta Ugaritic Vai Warang_Citi Yi ";

enum { MAX_SCRIPTS = 160, NO_SCRIPT = -1, PROLONGED_SOUND_MARK = 0x30FC };

static struct {
    int all[MAX_SCRIPTS];
    size_t count;
    int han;
    int hiragana;
    int katakana;
} scripts;

static int script_named(span name) {
    OnigEncoding encoding = ONIG_ENCODING_UTF8;
    return encoding->property_name_to_ctype(encoding, (UChar *)name.data,
                                            (UChar *)name.data + name.size);
}

static void find_scripts(void) {
    for (const char *name = script_names, *end = NULL; (end = strchr(name, ' ')); name = end + 1)
        scripts.all[scripts.count++] = script_named((span){name, (size_t)(end - name)});
    scripts.han = script_named(SPAN("Han"));
    scripts.hiragana = script_named(SPAN("Hiragana"));
    scripts.katakana = script_named(SPAN("Katakana"));
}

static bool is_in(uint32_t code, int script) {
    return script >= 0 && ONIGENC_IS_CODE_CTYPE(ONIG_ENCODING_UTF8, code, (OnigCtype)script);
}

static int script_of(uint32_t code) {
    if (!(flags_of(code) & CHAR_SCRIPTED)) return NO_SCRIPT;
    if (code == PROLONGED_SOUND_MARK || is_in(code, scripts.hiragana) ||
        is_in(code, scripts.katakana))
        return scripts.han;
    for (size_t i = 0; i < scripts.count; i++)
        if (is_in(code, scripts.all[i])) return scripts.all[i];
    return NO_SCRIPT;
}

void cut_scripts(word_map *words, lq_offsets word) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, find_scripts);
    int last = NO_SCRIPT;
    for (size_t at = word.begin; at < word.end;) {
        character next = character_at(words->text.data + at);
        int script = script_of(next.code);
        if (script == NO_SCRIPT && last == NO_SCRIPT) word_map_drop(words, at, at + next.size);
        if (script != NO_SCRIPT && script != last) {
            set_bit(words->cuts.items, at);
            last = script;
        }
        at += next.size;
    }
}
