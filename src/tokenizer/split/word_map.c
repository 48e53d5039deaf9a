#include "tokenizer/split/word_map.h"

#include "base/size.h"

lq_status word_map_open(word_map *words, passage text, lq_error *error) {
    words->text = (passage){text.data - 1, text.size + 1, text.origins ? text.origins - 1 : NULL,
                            text.head ? text.head + 1 : 0};
    words->text.data[0] = ' ';
    words->blocks = words->text.size / SCAN_BLOCK + 1;
    size_t room = words->blocks + 1;
    if (!array_reserve(&words->cuts, room) || !array_reserve(&words->dropped, room) ||
        !array_reserve(&words->marks, room) || !array_reserve(&words->spare, room))
        return fail_memory(error);
    memset(words->cuts.items, 0, room * sizeof(uint64_t));
    memset(words->dropped.items, 0, room * sizeof(uint64_t));
    set_bit(words->dropped.items, 0);
    set_bit(words->cuts.items, 1);
    set_bit(words->dropped.items, words->text.size);
    set_bit(words->cuts.items, words->text.size);
    return LQ_OK;
}

void word_map_free(word_map *words) {
    array_free(&words->cuts);
    array_free(&words->dropped);
    array_free(&words->marks);
    array_free(&words->spare);
}

bool word_map_next(const word_map *words, lq_offsets *word) {
    size_t block = word->end / 64;
    uint64_t found = word_begins(words, block) & ~low_bits(word->end % 64);
    while (!found && ++block < words->blocks) found = word_begins(words, block);
    if (!found) return false;
    word->begin = (uint32_t)(block * 64 + lowest_bit(found));
    found = words->cuts.items[block] & ~low_bits(lowest_bit(found) + 1);
    while (!found) found = words->cuts.items[++block];
    word->end = (uint32_t)(block * 64 + lowest_bit(found));
    return true;
}

void word_map_drop(word_map *words, size_t begin, size_t end) {
    set_bit(words->cuts.items, begin);
    set_bit(words->cuts.items, end);
    for (size_t at = begin; at < end; at++) set_bit(words->dropped.items, at);
}

bool word_batch_next(const word_map *words, const scanner *scan, word_batch *batch) {
    size_t blocks = min_size(words->blocks - batch->block, BATCH_BLOCKS);
    if (blocks == 0) return false;
    uint64_t begins[BATCH_BLOCKS];
    uint64_t ends[BATCH_BLOCKS];
    for (size_t i = 0; i < blocks; i++) {
        begins[i] = word_begins(words, batch->block + i);
        ends[i] = word_ends(words, batch->block + i);
    }
    uint32_t base = (uint32_t)(batch->block * SCAN_BLOCK);
    size_t begun = batch->unfinished;
    if (begun) batch->begins[0] = batch->begins[batch->count];
    begun += scan->list_bits(begins, blocks, base, batch->begins + begun);
    batch->count = scan->list_bits(ends, blocks, base, batch->ends);
    batch->unfinished = begun > batch->count;
    batch->block += blocks;
    return true;
}
