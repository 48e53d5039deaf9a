#include "backends/common/plan.h"

typedef struct planner {
    const graph *network;
    const graph_node *nodes;
    const plan_rules *rules;
    plan *made;
    bool *pending; /* needed, and not yet part of a step */
} planner;

static void count_uses(planner *p) {
    value_use *uses = p->made->uses;
    for (value_id i = 1; i < p->network->nodes.count; i++) {
        for (size_t k = 0; p->pending[i] && k < NODE_INPUTS; k++) {
            value_use *use = &uses[p->nodes[i].inputs[k]];
            if (!use->count) use->first = i;
            use->last = i;
            use->count++;
        }
    }
    uses[p->made->result].count += 2;
}

static bool same_rows(const planner *p, value_id a, value_id b) {
    return (a > p->made->narrow_after) == (b > p->made->narrow_after);
}

/* The one node that uses x, if it is of this kind and can join the step at `position`. */
static value_id sole_user(const planner *p, value_id x, op_kind kind, value_id position) {
    value_use use = p->made->uses[x];
    bool joins = use.count == 1 && p->nodes[use.last].kind == kind && p->pending[use.last] &&
                 same_rows(p, use.last, position);
    return joins ? use.last : 0;
}

static value_id other_input(const planner *p, value_id user, value_id x) {
    const value_id *inputs = p->nodes[user].inputs;
    return inputs[0] == x ? inputs[1] : inputs[0];
}

static bool can_join(const planner *p, value_id x, value_id position) {
    const graph_node *joining = &p->nodes[x];
    const graph_node *first = &p->nodes[position];
    if (!p->pending[x] || joining->kind != first->kind || joining->inputs[0] != first->inputs[0] ||
        joining->inputs[1] != first->inputs[1] || !same_rows(p, x, position))
        return false;
    return !p->rules->share_input ||
           p->rules->share_input(p->rules->context, joining->weights[0], first->weights[0]);
}

static void extend(planner *p, fusion *fused, value_id next) {
    fused->result = next;
    p->pending[next] = false;
}

static fusion fuse(planner *p, value_id linear, value_id position) {
    fusion fused = {.main = linear};
    extend(p, &fused, linear);
    value_id next = sole_user(p, fused.result, OP_ACTIVATE, position);
    if (next) {
        fused.activate = p->nodes[next].activate;
        extend(p, &fused, next);
    }
    next = sole_user(p, fused.result, OP_MULTIPLY, position);
    value_id other = next ? other_input(p, next, fused.result) : 0;
    if (other && p->made->uses[other].count == 1 &&
        p->nodes[other].width == p->nodes[linear].width && can_join(p, other, position)) {
        fused.factor = other;
        p->pending[other] = false;
        extend(p, &fused, next);
    }
    next = sole_user(p, fused.result, OP_ADD, position);
    other = next ? other_input(p, next, fused.result) : 0;
    if (other && other < position && p->nodes[linear].kind == OP_LINEAR) {
        fused.addend = other;
        extend(p, &fused, next);
    }
    return fused;
}

static bool add_step(planner *p, step added) {
    return array_push(&p->made->steps, added);
}

static bool add_linear_steps(planner *p, value_id first) {
    enum { LOOK_AHEAD = 16 }; // siblings are close together, or not worth holding in memory
    const plan_rules *rules = p->rules;
    step fused = {.kind = STEP_LINEAR,
                  .subject = p->nodes[first].inputs[0],
                  .reader = p->nodes[first].weights[0]};
    size_t end = min_size(p->network->nodes.count, first + LOOK_AHEAD);
    for (value_id i = first; i < end && fused.part_count < STEP_MOST_PARTS; i++)
        if (can_join(p, i, first)) fused.parts[fused.part_count++] = fuse(p, i, first);
    if (rules->needs_prepare && rules->needs_prepare(rules->context, fused.reader) &&
        !add_step(p,
                  (step){.kind = STEP_PREPARE, .subject = fused.subject, .reader = fused.reader}))
        return false;
    return add_step(p, fused);
}

static bool add_grouped_step(planner *p, value_id x) {
    return add_step(p, (step){.kind = STEP_GROUPED,
                              .subject = p->nodes[x].inputs[0],
                              .reader = p->nodes[x].weights[0],
                              .parts = {fuse(p, x, x)},
                              .part_count = 1});
}

static bool stores_own_keys(const planner *p, value_id x) {
    const graph_node *subject = &p->nodes[x];
    if (!p->rules->attention_stores || subject->kind != OP_ATTEND) return false;
    for (size_t k = 1; k <= 2; k++) {
        const graph_node *cache = &p->nodes[subject->inputs[k]];
        if (cache->kind != OP_CACHE || cache->tokens != subject->tokens ||
            p->made->uses[subject->inputs[k]].first != x)
            return false;
    }
    return true;
}

static bool add_steps(planner *p, value_id x) {
    op_kind kind = p->nodes[x].kind;
    if (kind == OP_LINEAR) return add_linear_steps(p, x);
    if (kind == OP_GROUPED_LINEAR) return add_grouped_step(p, x);
    if (kind == OP_CACHE)
        return stores_own_keys(p, p->made->uses[x].first) ||
               add_step(p, (step){.kind = STEP_STORE, .subject = x});
    if (!op_traits_of(kind)->mixes_rows)
        return add_step(p, (step){.kind = STEP_ROWS, .subject = x});
    return add_step(p, (step){.kind = STEP_MIX, .subject = x, .stores = stores_own_keys(p, x)});
}

static bool needs_rotary(const planner *p, rotary_id id) {
    for (value_id i = 1; i < p->network->nodes.count; i++)
        if (p->pending[i] && p->nodes[i].kind == OP_ROTATE && p->nodes[i].rotate.rotary == id)
            return true;
    return false;
}

static bool list_steps(planner *p) {
    for (rotary_id id = 1; id < p->network->rotaries.count; id++)
        if (needs_rotary(p, id) && !add_step(p, (step){.kind = STEP_ANGLES, .rotary = id}))
            return false;
    for (value_id i = 1; i < p->network->nodes.count; i++) {
        if (p->pending[i] && !add_steps(p, i)) return false;
        if (i == p->made->narrow_after && !add_step(p, (step){.kind = STEP_NARROW})) return false;
    }
    return true;
}

lq_status plan_make(const graph *network, head_kind head, const plan_rules *rules, plan *made,
                    lq_error *error) {
    planner p = {.network = network,
                 .nodes = network->nodes.items,
                 .rules = rules,
                 .made = made,
                 .pending = calloc(network->nodes.count, sizeof(bool))};
    made->uses = calloc(network->nodes.count, sizeof *made->uses);
    made->result = network->heads[head].value;
    bool fits = p.pending && made->uses;
    if (fits) {
        graph_mark_needed(network, head, p.pending);
        made->narrow_after = graph_narrowing_point(network, p.pending);
        count_uses(&p);
        fits = list_steps(&p);
    }
    free(p.pending);
    return fits ? LQ_OK : fail_memory(error);
}

void plan_free(plan *made) {
    array_free(&made->steps);
    free(made->uses);
}

step_operands step_operands_of(const graph *network, const step *planned) {
    const graph_node *nodes = network->nodes.items;
    step_operands found = {0};
    switch (planned->kind) {
    case STEP_ANGLES: break;
    case STEP_NARROW: found.narrows = true; break;
    case STEP_STORE: found.reads[0] = nodes[planned->subject].inputs[0]; break;
    case STEP_PREPARE:
    case STEP_LINEAR:
        found.reads[0] = planned->subject;
        for (size_t i = 0; i < planned->part_count; i++) {
            found.reads[1 + i] = planned->parts[i].addend;
            found.writes[i] = planned->parts[i].result;
        }
        break;
    case STEP_GROUPED:
        found.reads[0] = planned->subject;
        found.reads[1] = nodes[planned->parts[0].main].inputs[1];
        found.writes[0] = planned->parts[0].result;
        break;
    case STEP_ROWS:
    case STEP_MIX:
        for (size_t i = 0; i < NODE_INPUTS; i++) {
            value_id input = nodes[planned->subject].inputs[i];
            if (nodes[input].kind != OP_CACHE || planned->stores)
                found.reads[i] = graph_uncached(network, input);
        }
        found.writes[0] = planned->subject;
        break;
    }
    return found;
}

lq_status plan_buffers(const graph *network, const plan *program, size_t (*stride)(size_t width),
                       buffer_plan *made, lq_error *error) {
    step_operands *steps = calloc(program->steps.count, sizeof *steps);
    size_t *strides = calloc(network->nodes.count, sizeof *strides);
    lq_status status = steps && strides ? LQ_OK : fail_memory(error);
    if (status == LQ_OK) {
        for (size_t i = 0; i < program->steps.count; i++)
            steps[i] = step_operands_of(network, &program->steps.items[i]);
        for (value_id x = 1; x < network->nodes.count; x++)
            strides[x] = stride(network->nodes.items[x].width);
        buffer_demand demand = {.steps = steps,
                                .step_count = program->steps.count,
                                .strides = strides,
                                .value_count = network->nodes.count,
                                .result = program->result};
        status = buffers_assign(&demand, made, error);
    }
    free(steps);
    free(strides);
    return status;
}
