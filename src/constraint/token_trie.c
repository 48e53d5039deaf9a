#include "constraint/token_trie.h"

#include "base/size.h"
#include "base/utf8.h"
#include "tokenizer/tokenizer.h"

enum { LONGEST_TOKEN = 512 /* bytes; a walk has a frame for each */ };

typedef struct entry {
    span bytes;
    uint32_t id;
    uint8_t reach; /* 0 unless it is plain */
} entry;

static uint8_t plain_length(span bytes) {
    for (size_t i = 0; i < bytes.size; i++)
        if ((uint8_t)bytes.data[i] < ' ' || bytes.data[i] == '"' || bytes.data[i] == '\\') return 0;
    return utf8_valid_prefix(bytes) < bytes.size ? 0 : min_size(utf8_count(bytes), UINT8_MAX);
}

static lq_status read_tokens(token_trie *self, const lq_tokenizer *tokenizer, lq_error *error) {
    for (int32_t id = 0; (size_t)id < self->vocabulary; id++) {
        char *bytes = NULL;
        size_t size = 0;
        bool special = tokenizer_is_special(tokenizer, id);
        if (!special) TRY(lq_token_bytes(tokenizer, id, &bytes, &size, error));
        buffer_append(&self->bytes, special ? lq_id_to_token(tokenizer, id) : (span){bytes, size});
        free(bytes);
        if (self->bytes.size > INT32_MAX) return fail_memory(error);
        self->starts[id + 1] = (uint32_t)self->bytes.size;
    }
    return buffer_status(&self->bytes, error);
}

/* The plain ones first. */
static int in_trie_order(const void *a, const void *b) {
    const entry *left = a, *right = b;
    if (!left->reach != !right->reach) return left->reach ? -1 : 1;
    int order = span_compare(left->bytes, right->bytes);
    return order ? order : left->id < right->id ? -1 : 1;
}

static const entry *end_of_branch(const entry *first, const entry *end, size_t depth) {
    const entry *next = first;
    while (next < end && next->bytes.data[depth] == first->bytes.data[depth]) next++;
    return next;
}

/* Fills in a node from the tokens that begin with its `depth` bytes. */
static bool grow(token_trie *self, size_t place, const entry *first, const entry *end,
                 size_t depth) {
    trie_node made = {.token = (uint32_t)self->vocabulary, .children = (uint32_t)self->nodes.count};
    if (depth) made.byte = (uint8_t)first->bytes.data[depth - 1];
    for (; first < end && first->bytes.size == depth; first++) {
        made.reach = first->reach;
        if (made.token == self->vocabulary)
            made.token = first->id;
        else if (!array_push(&self->twins, (token_twin){.id = first->id, .first = made.token}))
            return false;
    }
    for (const entry *each = first; each < end; each = end_of_branch(each, end, depth))
        made.child_count++;
    if (!array_reserve(&self->nodes, self->nodes.count + made.child_count)) return false;
    self->nodes.count += made.child_count;
    for (size_t child = made.children; first < end; child++) {
        const entry *next = end_of_branch(first, end, depth);
        if (!grow(self, child, first, next, depth + 1)) return false;
        made.reach = max_size(made.reach, self->nodes.items[child].reach);
        first = next;
    }
    self->nodes.items[place] = made;
    return true;
}

static bool arrange(token_trie *self, const lq_tokenizer *tokenizer, entry *entries) {
    size_t count = 0, plain = 0;
    for (int32_t id = 0; (size_t)id < self->vocabulary; id++) {
        span bytes = token_trie_bytes(self, id);
        if (!bytes.size || bytes.size > LONGEST_TOKEN || tokenizer_is_special(tokenizer, id))
            continue;
        uint8_t reach = plain_length(bytes);
        entries[count++] = (entry){.bytes = bytes, .id = (uint32_t)id, .reach = reach};
        plain += reach != 0;
        if (reach)
            mask_put(self->slices + min_size(reach, LONGEST_SLICE + 1) * self->words, id, true);
    }
    for (size_t i = self->words; i < (LONGEST_SLICE + 2) * self->words; i++)
        self->slices[i] |= self->slices[i - self->words];
    qsort(entries, count, sizeof *entries, in_trie_order);
    if (!array_reserve(&self->nodes, OTHER_ROOT + 1)) return false;
    self->nodes.count = OTHER_ROOT + 1;
    return grow(self, OTHER_ROOT, entries + plain, entries + count, 0) &&
           grow(self, PLAIN_ROOT, entries, entries + plain, 0);
}

lq_status token_trie_open(const lq_tokenizer *tokenizer, size_t vocabulary, token_trie **opened,
                          lq_error *error) {
    token_trie *self = *opened = calloc(1, sizeof *self);
    if (!self) return fail_memory(error);
    self->vocabulary = vocabulary;
    self->words = vocabulary / 32 + 1;
    self->starts = calloc(vocabulary + 1, sizeof *self->starts);
    self->slices = calloc((LONGEST_SLICE + 2) * self->words, sizeof *self->slices);
    entry *entries = calloc(vocabulary + 1, sizeof *entries);
    lq_status status = self->starts && self->slices && entries ? read_tokens(self, tokenizer, error)
                                                               : fail_memory(error);
    if (status == LQ_OK && !arrange(self, tokenizer, entries)) status = fail_memory(error);
    free(entries);
    if (status == LQ_OK) return LQ_OK;
    token_trie_close(self);
    *opened = NULL;
    return status;
}

void token_trie_close(token_trie *self) {
    if (!self) return;
    buffer_free(&self->bytes);
    free(self->starts);
    array_free(&self->nodes);
    array_free(&self->twins);
    free(self->slices);
    free(self);
}
