/* Scopes and statements. */
#include "jinja/interpret.h"

scope *scope_open(jinja *run, const scope *outer) {
    scope *inner = jinja_new(run, scope, 1);
    inner->outer = outer;
    return inner;
}

void scope_define(jinja *run, scope *names, span name, value item) {
    table_set(run, &names->variables, value_string(name), item);
}

static void unpack(jinja *run, scope *names, const node *target, value list) {
    size_t used = 0;
    for (; target && used < list.count; target = target->next)
        scope_assign(run, names, target, list.items[used++]);
    if (target || used < list.count)
        jinja_fail(run, "%s values to unpack", target ? "not enough" : "too many");
}

void scope_assign(jinja *run, scope *names, const node *target, value item) {
    if (target->kind == NODE_NAME) {
        scope_define(run, names, target->name, item);
    } else if (target->kind == NODE_TUPLE) {
        unpack(run, names, target->items, value_items(run, item));
    } else {
        value owner = jinja_evaluate(run, names, target->subject);
        if (owner.kind != VALUE_NAMESPACE)
            jinja_fail(run, "cannot assign attribute on non-namespace object");
        table_set(run, owner.table, value_string(target->name), item);
    }
}

static flow execute_if(jinja *run, scope *names, const node *branch) {
    for (; branch; branch = branch->next)
        if (!branch->condition || value_truth(jinja_evaluate(run, names, branch->condition)))
            return jinja_execute(run, names, branch->body);
    return FLOW_ONWARD;
}

static flow execute_with(jinja *run, const scope *names, const node *with) {
    scope *inside = scope_open(run, names);
    for (const node *set = with->items; set; set = set->next)
        scope_assign(run, inside, set->target, jinja_evaluate(run, names, set->operand));
    return jinja_execute(run, inside, with->body);
}

static flow execute(jinja *run, scope *names, const node *statement) {
    run->line = statement->line;
    switch (statement->kind) {
    case NODE_IF: return execute_if(run, names, statement->items);
    case NODE_FOR: return loop_execute(run, names, statement);
    case NODE_WITH: return execute_with(run, names, statement);
    case NODE_BREAK: return FLOW_BREAK;
    case NODE_CONTINUE: return FLOW_CONTINUE;
    case NODE_SET:
        scope_assign(run, names, statement->target, jinja_evaluate(run, names, statement->operand));
        break;
    case NODE_MACRO:
        scope_define(run, names, statement->name,
                     (value){.kind = VALUE_MACRO, .definition = statement, .closure = names});
        break;
    default: value_print(run, jinja_evaluate(run, names, statement->operand));
    }
    return FLOW_ONWARD;
}

flow jinja_execute(jinja *run, scope *names, const node *body) {
    jinja_descend(run);
    flow next = FLOW_ONWARD;
    for (; body && next == FLOW_ONWARD; body = body->next) {
        jinja_spend(run, 1);
        next = execute(run, names, body);
    }
    jinja_ascend(run);
    return next;
}

typedef struct rendering {
    const jinja_template *compiled;
    const json *variables;
} rendering;

static void render(jinja *run, void *context) {
    const rendering *job = context;
    scope *names = scope_open(run, NULL);
    for (size_t i = 0; i < job->variables->count; i++) {
        const json *variable = &job->variables->items[i];
        scope_define(run, names, variable->key, value_from_json(run, variable));
    }
    jinja_execute(run, names, job->compiled->body);
}

static lq_status start(rendering job, bool strict, buffer *out, lq_error *error) {
    arena memory = {0};
    jinja run = {.memory = &memory,
                 .text = out,
                 .fault = LQ_ERROR_INPUT,
                 .max_depth = JINJA_MAX_DEPTH,
                 .strict = strict,
                 .error = error,
                 .line = 1};
    lq_status status = jinja_attempt(&run, render, &job);
    arena_free(&memory);
    return status;
}

lq_status jinja_render(const jinja_template *compiled, const json *variables, buffer *out,
                       lq_error *error) {
    return start((rendering){compiled, variables}, false, out, error);
}

lq_status jinja_render_strictly(const jinja_template *compiled, const json *variables, buffer *out,
                                lq_error *error) {
    return start((rendering){compiled, variables}, true, out, error);
}
