/* luminaMGPT2Tokenizer: a base tokenizer with switches for BOS and EOS, and a way to encode the
 * middle of a text, where the base would add a leading space. */
#include "tokenizer/factory/config.h"

#include "base/size.h"

#define NAME "luminaMGPT2Tokenizer"

/* Text that can stand before a prompt and take the leading space in its place. */
static const char *const shields[] = {"@", "\n", "\\", "=", ">", "`"};

typedef struct lumina {
    const lq_tokenizer_info *info;
    bool adds_space;
    id_list shield_ids[COUNT_OF(shields)];
} lumina;

static bool has_ids_at(const id_list *whole, size_t at, const id_list *part) {
    return at <= whole->count && part->count <= whole->count - at &&
           (!part->count || !memcmp(whole->items + at, part->items, part->count * sizeof(int32_t)));
}

static lq_status encode_shielded(const lumina *self, row_encoder *row, span text, buffer *shielded,
                                 const lq_encode_options *options, lq_error *error) {
    for (size_t i = 0; i < COUNT_OF(shields); i++) {
        shielded->size = 0;
        buffer_append_string(shielded, shields[i]);
        buffer_append(shielded, text);
        TRY(buffer_status(shielded, error));
        TRY(row_encode(row, buffer_span(shielded), (span){0}, options, error));
        id_list *ids = row_ids(row);
        size_t count = self->shield_ids[i].count;
        if (!has_ids_at(ids, 0, &self->shield_ids[i])) continue;
        ids->count -= count;
        if (count) memmove(ids->items, ids->items + count, ids->count * sizeof *ids->items);
        return LQ_OK;
    }
    return fail(error, LQ_ERROR_INPUT, "the text can't be encoded without a leading space");
}

static lq_status adjust(const void *state, lq_encode_options *options, lq_error *error) {
    (void)state;
    return factory_refuse_arrays(NAME, options, error);
}

static lq_status encode(const void *state, row_encoder *row, span text, span pair,
                        const lq_encode_options *options, lq_error *error) {
    const lumina *self = state;
    TRY(factory_refuse_pair(NAME, pair, error));
    bool bos = options->add_special_tokens && !(options->without & LQ_WITHOUT_BOS);
    bool eos = options->add_special_tokens && !(options->without & LQ_WITHOUT_EOS);
    if (options->max_length && options->max_length < (size_t)bos + eos)
        return fail(error, LQ_ERROR_ARGUMENT, "a length of 1 has no room for BOS and EOS");
    lq_encode_options bare = LQ_ENCODE_OPTIONS_INIT;
    bare.add_special_tokens = false;
    bare.plain_text = options->plain_text;

    buffer shielded = {0};
    lq_status status = self->adds_space && options->without & LQ_WITHOUT_PREFIX_SPACE
                           ? encode_shielded(self, row, text, &shielded, &bare, error)
                           : row_encode(row, text, pair, &bare, error);
    buffer_free(&shielded);
    TRY(status);
    if (options->max_length) row_truncate(row, options->max_length - bos - eos, options);
    if (bos) TRY(factory_prepend(row, self->info->bos_id, error));
    return eos ? factory_append(row, self->info->eos_id, error) : LQ_OK;
}

static void release(void *state) {
    lumina *self = state;
    for (size_t i = 0; i < COUNT_OF(shields); i++) array_free(&self->shield_ids[i]);
}

static lq_status encode_bare(const lq_tokenizer *base, const char *text, id_list *ids,
                             lq_error *error) {
    lq_encode_options bare = LQ_ENCODE_OPTIONS_INIT;
    bare.add_special_tokens = false;
    return lq_tokenize(base, span_from(text), &bare, &ids->items, &ids->count, error);
}

/* Finds out whether the base puts a space before a text. */
static lq_status probe(const lq_tokenizer *base, lumina *self, lq_error *error) {
    id_list whole = {0}, bare = {0}, spaced = {0};
    lq_status status = encode_bare(base, "Hi my darling", &whole, error);
    if (status == LQ_OK) status = encode_bare(base, "my darling", &bare, error);
    if (status == LQ_OK) status = encode_bare(base, " my darling", &spaced, error);
    self->adds_space = has_ids_at(&whole, whole.count - bare.count, &bare);
    if (status == LQ_OK && !self->adds_space &&
        !has_ids_at(&whole, whole.count - spaced.count, &spaced))
        status = fail(error, LQ_ERROR_UNSUPPORTED, NAME " can't tell how its base spells a space");
    array_free(&whole);
    array_free(&bare);
    array_free(&spaced);
    for (size_t i = 0; status == LQ_OK && i < COUNT_OF(shields); i++)
        status = encode_bare(base, shields[i], &self->shield_ids[i], error);
    return status;
}

lq_status lumina_open(const factory_config *config, lq_tokenizer **tokenizer, lq_error *error) {
    static const tokenizer_wrapper wrapper = {adjust, encode, release};
    TRY(factory_open_base(config, NULL, tokenizer, error));
    lq_tokenizer_info *info = tokenizer_edit_info(*tokenizer);
    if (info->eos_id < 0)
        return fail(error, LQ_ERROR_FORMAT, "%s has no eos_token, which " NAME " needs",
                    config->path);
    if (info->bos_id < 0) info->bos_id = info->eos_id;
    info->has_switches = true;
    info->has_type_ids = false;
    lumina *self = arena_new(tokenizer_memory(*tokenizer), lumina, 1);
    if (!self) return fail_memory(error);
    self->info = info;
    lq_status status = probe(*tokenizer, self, error);
    tokenizer_wrap(*tokenizer, &wrapper, self);
    return status;
}
