#include "tasks/constraints.h"

#include "tasks/model.h"

/* Threads that race to make a part each make it, and all but the first drop theirs. So none waits,
 * and a fork finds no lock taken. */
struct constraint_store {
    compile_cache cache;
    _Atomic(token_trie *) tokens;
};

static lq_status find_store(const lq_model *model, constraint_store **store, lq_error *error) {
    _Atomic(constraint_store *) *place = &((lq_model *)model)->constraints;
    if ((*store = atomic_load(place))) return LQ_OK;
    constraint_store *made = calloc(1, sizeof *made);
    if (!made) return fail_memory(error);
    if (atomic_compare_exchange_strong(place, store, made))
        *store = made;
    else
        free(made);
    return LQ_OK;
}

void model_free_constraints(lq_model *model) {
    constraint_store *store = model->constraints;
    if (!store) return;
    compile_cache_free(&store->cache);
    token_trie_close(store->tokens);
    free(store);
}

lq_status model_token_trie(const lq_model *model, const token_trie **tokens, lq_error *error) {
    if (!model->tokenizer)
        return fail(error, LQ_ERROR_UNSUPPORTED,
                    "a constraint needs a tokenizer, and the model has none");
    if (!model_has(model, HEAD_LOGITS) || model->engine->chooses)
        return fail(error, LQ_ERROR_UNSUPPORTED,
                    "a constraint needs logits, and this model gives none");
    constraint_store *store = NULL;
    TRY(find_store(model, &store, error));
    token_trie *made = atomic_load(&store->tokens), *none = NULL;
    if (!made) {
        TRY(token_trie_open(model->tokenizer, model->info.vocabulary, &made, error));
        if (!atomic_compare_exchange_strong(&store->tokens, &none, made)) token_trie_close(made);
    }
    *tokens = atomic_load(&store->tokens);
    return LQ_OK;
}

static lq_status find_grammar(lq_constraint *self, lq_constraint_kind kind, span source,
                              lq_error *error) {
    const token_trie *tokens = NULL;
    constraint_store *store = NULL;
    TRY(model_token_trie(self->model, &tokens, error));
    TRY(find_store(self->model, &store, error));
    buffer_append_byte(&self->key, (char)kind);
    if (source.size <= LONGEST_CONSTRAINT) buffer_append(&self->key, source);
    TRY(buffer_status(&self->key, error));
    if (source.size <= LONGEST_CONSTRAINT)
        self->rules = (const grammar *)compile_cache_get(&store->cache, buffer_span(&self->key));
    if (self->rules) return LQ_OK;
    grammar *compiled = NULL;
    TRY(grammar_compile(kind, source, &compiled, error));
    self->rules = compiled;
    compile_cache_put(&store->cache, buffer_span(&self->key), &compiled->shared);
    return LQ_OK;
}

lq_status lq_constraint_open(const lq_model *model, lq_constraint_kind kind, lq_text source,
                             lq_constraint **constraint, lq_error *error) {
    *constraint = NULL;
    if ((size_t)kind > LQ_CONSTRAINT_GRAMMAR)
        return fail(error, LQ_ERROR_ARGUMENT, "unknown kind of constraint %d", (int)kind);
    lq_constraint *self = calloc(1, sizeof *self);
    if (!self) return fail_memory(error);
    self->model = model;
    lq_status status = find_grammar(self, kind, source.data ? source : SPAN(""), error);
    if (status == LQ_OK)
        *constraint = self;
    else
        lq_constraint_close(self);
    return status;
}

void lq_constraint_close(lq_constraint *constraint) {
    if (!constraint) return;
    grammar_release(constraint->rules);
    buffer_free(&constraint->key);
    free(constraint);
}

lq_status model_plan_reply(const lq_model *model, const lq_request *request, const id_list *prompt,
                           const reply_plan **plan, lq_error *error) {
    constraint_store *store = NULL;
    TRY(find_store(model, &store, error));
    lq_decode_options options = LQ_DECODE_OPTIONS_INIT;
    options.skip_special_tokens = false;
    options.skip_unknown_ids = options.keep_spaces = true;
    reply_request asked = {.chat_template = request->chat_template, .chat = request->chat};
    char *text = NULL;
    TRY(lq_detokenize(model->tokenizer, prompt->items, prompt->count, &options, &text,
                      &asked.prompt.size, error));
    asked.prompt.data = text;
    if (request->constraint) {
        asked.constraint = request->constraint->rules;
        asked.constraint_key = buffer_span(&request->constraint->key);
    }
    lq_status status = plan_open(&asked, &store->cache, plan, error);
    free(text);
    return status;
}
