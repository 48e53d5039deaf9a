#include "base/json_merge.h"

#include "base/map.h"

const json *json_merged(arena *memory, const json *under, const json *over) {
    const json *layers[] = {over, under};
    size_t most = (over ? over->count : 0) + (under ? under->count : 0), count = 0;
    json *merged = arena_new(memory, json, most + 1);
    map places = {0};
    if (!merged || !map_reserve(&places, most + 1)) return NULL;
    json *members = merged + 1;
    for (size_t layer = 0; layer < sizeof layers / sizeof *layers; layer++) {
        for (size_t i = 0; layers[layer] && i < layers[layer]->count; i++) {
            const json *member = &layers[layer]->items[i];
            if (map_get(&places, member->key) == NOT_FOUND) map_put(&places, member->key, count++);
            json *place = &members[map_get(&places, member->key)];
            if (place->type == JSON_NULL) *place = *member;
        }
    }
    map_free(&places);
    *merged = (json){.type = JSON_OBJECT, .items = members, .count = count};
    return merged;
}
