#include "backends/cpu/placement.h"

#include <linux/mempolicy.h>
#include <sys/syscall.h>
#include <unistd.h>

static const matrix *matrix_of(const cpu_engine *model, value_id x) {
    return &model->matrices[model->network->nodes.items[x].weights[0]];
}

/* The threads take equal ranges of the panels of all its parts, in order. */
void placement_of_step(const cpu_engine *model, const step *planned, const topology *machine,
                       place_part place, void *context) {
    size_t panels = 0;
    for (size_t i = 0; i < planned->part_count; i++)
        panels += matrix_panels(matrix_of(model, planned->parts[i].main));
    for (size_t core = 0, next = 0; core < machine->cores; core = next) {
        while (next < machine->cores && machine->node_of[next] == machine->node_of[core]) next++;
        size_t first = panels * core / machine->cores, end = panels * next / machine->cores;
        for (size_t i = 0; i < planned->part_count; i++) {
            const value_id layers[] = {planned->parts[i].main, planned->parts[i].factor};
            size_t own = matrix_panels(matrix_of(model, layers[0]));
            for (size_t k = 0; k < COUNT_OF(layers) && layers[k] && first < min_size(end, own); k++)
                place(context, matrix_at(matrix_of(model, layers[k]), first, 0),
                      matrix_at(matrix_of(model, layers[k]), min_size(end, own), 0),
                      (size_t)machine->node_of[core]);
            first -= min_size(first, own);
            end -= min_size(end, own);
        }
    }
}

static void set_policy(char *first, size_t bytes, int policy, const cpu_set_t *nodes) {
    if (bytes) syscall(SYS_mbind, first, bytes, policy, nodes, CPU_SETSIZE, 0);
}

/* A huge page goes to whichever node has its middle. */
static void prefer_node(void *context, char *first, char *end, size_t node) {
    const region *packed = context;
    size_t from = ((size_t)(first - packed->data) + HUGE_PAGE / 2) / HUGE_PAGE * HUGE_PAGE;
    size_t to = ((size_t)(end - packed->data) + HUGE_PAGE / 2) / HUGE_PAGE * HUGE_PAGE;
    cpu_set_t nodes;
    CPU_ZERO(&nodes);
    CPU_SET(node, &nodes);
    set_policy(packed->data + from, to - from, MPOL_PREFERRED, &nodes);
}

void place_weights(const cpu_engine *model, size_t threads) {
    topology machine;
    region packed = model->packed;
    if (packed.size < HUGE_PAGE || !topology_of_machine(&machine) || machine.nodes == 1 ||
        !topology_pins(&machine, topology_threads(&machine, threads)))
        return;
    cpu_set_t nodes;
    CPU_ZERO(&nodes);
    for (size_t core = 0; core < machine.cores; core++)
        CPU_SET((size_t)machine.node_of[core], &nodes);
    set_policy(packed.data, packed.size, MPOL_INTERLEAVE, &nodes);
    for (head_kind head = 0; head < HEAD_KINDS; head++) {
        const plan *order = &model->programs[head].order;
        for (size_t i = 0; i < order->steps.count; i++)
            if (order->steps.items[i].kind == STEP_LINEAR)
                placement_of_step(model, &order->steps.items[i], &machine, prefer_node, &packed);
    }
}
