/* Which of the CPUs that this process may use share a core, and which cores share a NUMA node. */
#pragma once

#include <sched.h>
#include <stdbool.h>
#include <stddef.h>

/* Cores are numbered node after node. */
typedef struct topology {
    size_t cpus, cores, nodes;
    short core_of[CPU_SETSIZE]; /* for each CPU; -1 if it is not allowed */
    short node_of[CPU_SETSIZE]; /* for each core, as the system numbers nodes */
} topology;

/* `system` is a folder like /sys/devices/system. Where that does not say, each CPU is a core, and
 * all are in node 0. */
void topology_read(const char *system, const cpu_set_t *allowed, topology *found);

/* This machine's. False if it is not worth knowing: with a few CPUs, or with a quota that lets the
 * process use only some of them at a time. */
bool topology_of_machine(topology *found);

/* How many threads run a model, given those that were asked for, or 0. Two threads on one core
 * share its multipliers and wait for each other more, so a large machine gets one for each core. */
size_t topology_threads(const topology *machine, size_t asked);

/* Whether so many threads each have a core of their own to stay on: only if they fill the machine,
 * since otherwise the system knows best which cores are free. Thread t then has this one. */
bool topology_pins(const topology *machine, size_t threads);
static inline size_t topology_core(const topology *machine, size_t thread, size_t threads) {
    return thread * machine->cores / threads;
}
