/* What this machine offers: instruction sets, CPUs, memory and a clock. */
#pragma once

#include "base/error.h"

/* Each is better than those before it. */
typedef enum isa {
    ISA_PORTABLE,
    ISA_AVX2,
    ISA_AVX_VNNI,
    ISA_AVX512_BW, /* none of AVX-512's instructions for dot products */
    ISA_AVX512,    /* whichever of them the CPU has */
    ISA_AMX,
    ISA_NEON, /* with dot products, if the CPU has them */
    ISA_I8MM, /* with bf16, likewise */
    ISA_COUNT
} isa;

/* The set of plain vector instructions that it extends: portable, AVX2, AVX-512 or NEON. */
isa isa_base(isa set);
const char *isa_name(isa set);
bool isa_available(isa set);
/* The set that LOQUO_KERNELS names, otherwise the best. Fails if the named one can't run here. */
lq_status isa_select(isa *set, lq_error *error);
bool isa_is_forced(void);

/* The CPUs that affinity and cgroups allow: at least 1. */
size_t machine_cpus(void);
/* The bytes that this process could still use, given free memory, cgroups and its own limits. */
size_t machine_free_memory(void);
/* Seconds on a monotonic clock. */
double machine_seconds(void);
/* The CPU time that the calling thread has used. */
double machine_thread_seconds(void);
