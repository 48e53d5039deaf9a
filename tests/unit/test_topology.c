/* Cores and nodes, on made-up machines. */
#include "backends/cpu/placement.h"

#include "scratch.h"

static lq_error error;

/* Two nodes, 0 and 2, of six cores each. CPU n + 12 is the sibling of CPU n, and the nodes take
 * turns. */
static void read_machine(const char *allowed_cpus, topology *found) {
    scratch_write("node/online", SPAN("0,2\n"));
    scratch_write("node/node0/cpulist", SPAN("0-2,6-8,12-14,18-20\n"));
    scratch_write("node/node2/cpulist", SPAN("3-5,9-11,15-17,21-23\n"));
    cpu_set_t allowed;
    CPU_ZERO(&allowed);
    for (size_t cpu = 0; allowed_cpus[cpu]; cpu++) {
        if (allowed_cpus[cpu] == 'x') CPU_SET(cpu, &allowed);
        scratch_write(
            arena_printf(&scratch.memory, "cpu/cpu%zu/topology/thread_siblings_list", cpu),
            span_from(arena_printf(&scratch.memory, "%zu,%zu\n", cpu % 12, cpu % 12 + 12)));
    }
    topology_read(scratch.folder, &allowed, found);
}

TEST(a_large_machine_gets_a_pinned_thread_for_each_core) {
    topology machine;
    read_machine("xxxxxxxxxxxxxxxxxxxxxxxx", &machine);
    assert_true(machine.cpus == 24 && machine.cores == 12 && machine.nodes == 2);
    for (size_t cpu = 0; cpu < 12; cpu++) {
        assert_int_equal(machine.core_of[cpu], machine.core_of[cpu + 12]);
        assert_int_equal(machine.node_of[machine.core_of[cpu]], cpu / 3 % 2 * 2);
        assert_int_equal(machine.node_of[cpu], cpu / 6 * 2);
    }
    assert_int_equal(topology_threads(&machine, 0), 12);
    assert_int_equal(topology_threads(&machine, 5), 5);
    assert_true(topology_pins(&machine, 12) && topology_pins(&machine, 24));
    assert_false(topology_pins(&machine, 6) || topology_pins(&machine, 13));
}

TEST(only_the_allowed_cpus_count) {
    topology machine;
    read_machine("...xxx.........xx.......", &machine);
    assert_true(machine.cpus == 5 && machine.cores == 3 && machine.nodes == 1);
    assert_true(machine.core_of[0] == -1 && machine.core_of[17] == -1 && machine.node_of[0] == 2);
    assert_int_equal(topology_threads(&machine, 0), 5);
    assert_false(topology_pins(&machine, 5));
}

TEST(a_system_that_says_nothing_has_a_core_for_each_cpu) {
    topology machine;
    cpu_set_t allowed;
    memset(&allowed, 0x11, sizeof allowed);
    scratch_write("node/online", SPAN("9999999999999999999999-,,x"));
    topology_read(scratch.folder, &allowed, &machine);
    assert_true(machine.cores == CPU_SETSIZE / 4 && machine.nodes == 1);
    assert_false(topology_pins(&machine, machine.cores));
}

enum { PANEL_BYTES = PANEL * sizeof(float), PANELS = 16 };

static char weights[PANELS * PANEL_BYTES];

static void note_node(void *context, char *first, char *end, size_t node) {
    for (; first < end; first += PANEL_BYTES)
        ((char *)context)[(first - weights) / PANEL_BYTES] = (char)('0' + node);
}

TEST(each_node_holds_the_panels_that_its_threads_read) {
    topology machine;
    read_machine("xxxxxxxxxxxxxxxxxxxxxxxx", &machine);
    const size_t panels[] = {0, 4, 4, 6, 2};
    weight views[COUNT_OF(panels)];
    matrix matrices[COUNT_OF(panels)];
    graph_node nodes[COUNT_OF(panels)];
    for (size_t i = 0, before = 0; i < COUNT_OF(panels); before += panels[i++]) {
        views[i] = (weight){.rows = panels[i] * PANEL, .columns = 1};
        matrices[i] = (matrix){.source = &views[i], .data = weights + before * PANEL_BYTES};
        nodes[i] = (graph_node){.weights = {(weight_id)i}};
    }
    cpu_engine model = {.network = &(graph){.nodes.items = nodes}, .matrices = matrices};
    step planned = {.parts = {{.main = 1, .factor = 2}, {.main = 3}, {.main = 4}}, .part_count = 3};
    char found[PANELS + 1] = "";
    placement_of_step(&model, &planned, &machine, note_node, found);
    assert_string_equal(found, "0000"
                               "0000"
                               "002222"
                               "22");
}

static void count_run(void *context, size_t index, size_t thread) {
    (void)thread;
    ((int *)context)[index]++;
}

/* Past eight threads they report in squads, and past 4,095 tasks each, a share is several. */
TEST(a_large_pool_runs_each_task_once) {
    enum { MOST = 90001 };
    static const size_t counts[] = {2, 7, 19, 20, 21, 64, 1000, MOST}, sizes[] = {2, 9, 20};
    static int runs[MOST];
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        pool *workers = NULL;
        assert_ok(pool_open_on_cores(sizes[i], &workers, &error));
        for (size_t loop = 0; loop < 20 * COUNT_OF(counts); loop++) {
            size_t count = counts[loop % COUNT_OF(counts)];
            pool_run(workers, count, count_run, runs);
            size_t wrong = 0;
            for (size_t k = 0; k < MOST; runs[k++] = 0) wrong += runs[k] != (k < count);
            assert_int_equal(wrong, 0);
        }
        pool_close(workers);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        scratch_test(a_large_machine_gets_a_pinned_thread_for_each_core),
        scratch_test(only_the_allowed_cpus_count),
        scratch_test(a_system_that_says_nothing_has_a_core_for_each_cpu),
        scratch_test(each_node_holds_the_panels_that_its_threads_read),
        cmocka_unit_test(a_large_pool_runs_each_task_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
