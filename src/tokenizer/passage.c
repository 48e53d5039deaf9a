#include "tokenizer/passage.h"

#include "base/size.h"
#include "base/utf8.h"
#include "tokenizer/characters.h"

enum { MARGIN = 1 }; /* before a page's text */

static bool reserve_bytes(page *paper, size_t size) {
    return size <= MAX_TEXT_SIZE && array_reserve(&paper->bytes, MARGIN + size + SCAN_SLACK);
}

static passage close_page(page *paper, size_t size, bool traced, size_t head) {
    memset(paper->bytes.items + MARGIN + size, 0, SCAN_SLACK);
    return (passage){paper->bytes.items + MARGIN, size,
                     traced ? paper->origins.items + MARGIN : NULL, head};
}

lq_status passage_open(page *paper, span text, passage *opened, lq_error *error) {
    if (!reserve_bytes(paper, text.size)) return fail_memory(error);
    if (text.size) memcpy(paper->bytes.items + MARGIN, text.data, text.size);
    size_t head = text.size > 0;
    while (head < text.size && utf8_is_continuation(text.data[head])) head++;
    *opened = close_page(paper, text.size, false, head);
    return LQ_OK;
}

lq_status passage_trace(page *paper, size_t offset, passage *text, lq_error *error) {
    if (!array_reserve(&paper->origins, MARGIN + text->size)) return fail_memory(error);
    text->origins = paper->origins.items + MARGIN;
    for (size_t at = 0; at < text->size;) {
        size_t end = at + character_at(text->data + at).size;
        lq_offsets origin = {(uint32_t)(offset + at), (uint32_t)(offset + end)};
        while (at < end) text->origins[at++] = origin;
    }
    return LQ_OK;
}

void page_free(page *paper) {
    array_free(&paper->bytes);
    array_free(&paper->origins);
}

void rewrite_begin(rewriter *edit, passage *text) {
    edit->text = text;
    edit->passed = edit->size = edit->head = 0;
    edit->edited = edit->failed = edit->overgrown = false;
}

/* Appends the bytes, and returns where their origins go, if anywhere. */
static lq_offsets *append(rewriter *edit, span bytes) {
    page *paper = &edit->pages[edit->turn];
    size_t at = MARGIN + edit->size;
    edit->edited = true;
    edit->overgrown |= edit->size + bytes.size > MAX_GROWTH * edit->first_size + GROWTH_MARGIN;
    edit->failed = edit->failed || edit->overgrown ||
                   !reserve_bytes(paper, edit->size + bytes.size) ||
                   (edit->text->origins && !array_reserve(&paper->origins, at + bytes.size));
    if (edit->failed || bytes.size == 0) return NULL;
    memcpy(paper->bytes.items + at, bytes.data, bytes.size);
    edit->size += bytes.size;
    return edit->text->origins ? paper->origins.items + at : NULL;
}

void rewrite_remove(rewriter *edit, size_t begin, size_t end) {
    passage kept = passage_slice(edit->text, edit->passed, begin);
    if (edit->head == edit->size) edit->head += kept.head;
    lq_offsets *origins = append(edit, passage_span(&kept));
    if (origins) memcpy(origins, kept.origins, kept.size * sizeof *origins);
    edit->passed = end;
}

void rewrite_put(rewriter *edit, span addition, size_t source) {
    const passage *text = edit->text;
    if (edit->head == edit->size && source < text->head) edit->head += addition.size;
    lq_offsets *origins = append(edit, addition);
    for (size_t i = 0; origins && i < addition.size; i++)
        origins[i] = source < text->size ? text->origins[source] : (lq_offsets){0, 0};
}

lq_status rewrite_end(rewriter *edit, lq_error *error) {
    if (edit->edited) rewrite_remove(edit, edit->text->size, edit->text->size);
    if (edit->overgrown)
        return fail(error, LQ_ERROR_INPUT,
                    "the tokenizer's stages grow the text past the limit of %d times its size",
                    MAX_GROWTH);
    if (edit->failed) return fail_memory(error);
    if (!edit->edited) return LQ_OK;
    *edit->text = close_page(&edit->pages[edit->turn], edit->size, edit->text->origins, edit->head);
    edit->turn ^= 1;
    return LQ_OK;
}

void rewriter_free(rewriter *edit) {
    page_free(&edit->pages[0]);
    page_free(&edit->pages[1]);
}

void rewrite_changes(rewriter *edit, size_t begin, size_t end, const change_list *changes) {
    rewrite_remove(edit, begin, end);
    size_t source = begin;
    for (size_t i = 0; i < changes->count; i++) {
        change next = changes->items[i];
        char bytes[UTF8_MAX];
        span text = {bytes, utf8_encode(next.code, bytes)};
        rewrite_put(edit, text, source - (source > 0 && (next.added > 0 || source == end)));
        for (int32_t left = 1 - next.added; left > 0 && source < end; left--)
            source += character_at(edit->text->data + source).size;
    }
}
