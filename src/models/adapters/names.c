#include "models/adapters/names.h"

static span without_wrappers(span name) {
    static const char *const wrappers[] = {
        "model.",   "language_model.", "transformer.", "backbone.",   "gpt_neox.",
        "bert.",    "roberta.",        "albert.",      "distilbert.", "electra.",
        "deberta.", "mpnet.",          "nomic_bert.",  "text_model."};
    for (size_t i = 0; i < COUNT_OF(wrappers);) {
        span wrapper = span_from(wrappers[i++]);
        if (!span_starts_with(name, wrapper)) continue;
        name = span_after(name, wrapper.size);
        i = 0;
    }
    return name;
}

const char *tensor_key(arena *memory, const char *name, const char *suffix) {
    static const char *const heads[] = {"embed_out.weight",
                                        "lm_head.decoder.weight",
                                        "cls.predictions.decoder.weight",
                                        "predictions.decoder.weight",
                                        "vocab_projector.weight",
                                        "generator_lm_head.weight",
                                        "decoder.weight"};
    static const char *const older[][2] = {{".gamma", ".weight"}, {".beta", ".bias"}};
    span stem = without_wrappers(span_from(name));
    for (size_t i = 0; !*suffix && i < COUNT_OF(older); i++) {
        if (!span_ends_with(stem, span_from(older[i][0]))) continue;
        stem.size -= strlen(older[i][0]);
        suffix = older[i][1];
    }
    const char *key = arena_printf(memory, "%.*s%s", (int)stem.size, stem.data, suffix);
    for (size_t i = 0; key && i < COUNT_OF(heads); i++)
        if (strcmp(key, heads[i]) == 0) return HEAD_KEY;
    return key;
}

static base_tensor tensor_at(const model_spec *spec, size_t place) {
    if (!spec->source.weights)
        return (base_tensor){.name = spec->network.weights.items[place].name, .use = TENSOR_USED};
    const tensor *stored = checkpoint_tensor(spec->source.weights, place);
    return (base_tensor){.name = stored->name,
                         .stored = stored,
                         .use = spec->uses ? spec->uses[place] : TENSOR_UNUSED};
}

lq_status tensor_index_open(tensor_index *index, const model_spec *spec, lq_error *error) {
    *index = (tensor_index){.spec = spec};
    const checkpoint *weights = spec->source.weights;
    size_t count = weights ? checkpoint_count(weights) : spec->network.weights.count;
    for (size_t place = 0; place < count; place++) {
        base_tensor listed = tensor_at(spec, place);
        if (!listed.name) continue;
        const char *key = tensor_key(&index->memory, listed.name, "");
        if (!key) return fail_memory(error);
        if (tensor_index_find(index, key).use >= TENSOR_USED) continue;
        if (!map_put(&index->by_key, span_from(key), place)) return fail_memory(error);
    }
    return LQ_OK;
}

void tensor_index_close(tensor_index *index) {
    map_free(&index->by_key);
    arena_free(&index->memory);
}

base_tensor tensor_index_find(const tensor_index *index, const char *key) {
    size_t place = map_get(&index->by_key, span_from(key));
    base_tensor found = place == NOT_FOUND ? (base_tensor){0} : tensor_at(index->spec, place);
    // A head is found by its node, so it does no harm that it was tied to the embeddings.
    if (found.use == TENSOR_COMPUTED && strcmp(key, HEAD_KEY) == 0) found.use = TENSOR_USED;
    return found;
}

value_id word_head(const graph *network) {
    value_id x = graph_logits_layer(network);
    if (!x) x = network->heads[HEAD_WORDS].value;
    return is_word_head(network, x) ? x : 0;
}

bool is_word_head(const graph *network, value_id x) {
    return network->nodes.items[x].kind == OP_LINEAR &&
           (x == graph_logits_layer(network) || x == network->heads[HEAD_WORDS].value);
}
