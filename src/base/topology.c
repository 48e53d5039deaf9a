#include "base/topology.h"

#include "base/machine.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { FEW_CORES = 8 };

/* A list such as "0-3,8". The set is empty if there is no such file. */
static void read_list(const char *system, const char *name, cpu_set_t *set) {
    char path[512], line[4096] = "";
    CPU_ZERO(set);
    snprintf(path, sizeof path, "%s/%s", system, name);
    FILE *file = fopen(path, "re");
    if (!file) return;
    if (!fgets(line, sizeof line, file)) *line = '\0';
    fclose(file);
    for (char *rest = line; *rest >= '0' && *rest <= '9'; rest += *rest == ',') {
        unsigned long first = strtoul(rest, &rest, 10);
        unsigned long last = *rest == '-' ? strtoul(rest + 1, &rest, 10) : first;
        for (; first <= last && first < CPU_SETSIZE; first++) CPU_SET(first, set);
    }
}

/* Gives a core to each of these CPUs that is allowed and has none yet. */
static void add_cores(const char *system, const cpu_set_t *allowed, const cpu_set_t *cpus,
                      size_t node, topology *found) {
    size_t before = found->cores;
    for (size_t cpu = 0; cpu < CPU_SETSIZE; cpu++) {
        if (!CPU_ISSET(cpu, allowed) || !CPU_ISSET(cpu, cpus) || found->core_of[cpu] >= 0) continue;
        char name[64];
        cpu_set_t siblings;
        snprintf(name, sizeof name, "cpu/cpu%zu/topology/thread_siblings_list", cpu);
        read_list(system, name, &siblings);
        CPU_SET(cpu, &siblings);
        for (size_t other = cpu; other < CPU_SETSIZE; other++)
            if (CPU_ISSET(other, &siblings) && CPU_ISSET(other, allowed) &&
                found->core_of[other] < 0)
                found->core_of[other] = (short)found->cores;
        found->node_of[found->cores++] = (short)node;
    }
    found->nodes += found->cores > before && (!before || found->node_of[before - 1] != (short)node);
}

void topology_read(const char *system, const cpu_set_t *allowed, topology *found) {
    *found = (topology){.cpus = (size_t)CPU_COUNT(allowed)};
    memset(found->core_of, 0xFF, sizeof found->core_of);
    cpu_set_t nodes, cpus;
    size_t last = 0;
    read_list(system, "node/online", &nodes);
    for (size_t node = 0; node < CPU_SETSIZE; node++) {
        if (!CPU_ISSET(node, &nodes)) continue;
        char name[64];
        snprintf(name, sizeof name, "node/node%zu/cpulist", node);
        read_list(system, name, &cpus);
        add_cores(system, allowed, &cpus, last = node, found);
    }
    add_cores(system, allowed, allowed, last, found);
}

bool topology_of_machine(topology *found) {
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed) != 0) return false;
    size_t cpus = (size_t)CPU_COUNT(&allowed);
    if (cpus <= FEW_CORES || machine_cpus() < cpus) return false;
    topology_read("/sys/devices/system", &allowed, found);
    return true;
}

size_t topology_threads(const topology *machine, size_t asked) {
    return asked ? asked : machine->cores > FEW_CORES ? machine->cores : machine->cpus;
}

bool topology_pins(const topology *machine, size_t threads) {
    bool fills =
        threads == machine->cores || (threads == machine->cpus && threads % machine->cores == 0);
    return fills && (machine->nodes > 1 || threads < machine->cpus);
}
