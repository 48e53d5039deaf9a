#include "base/machine.h"

#include "base/size.h"

#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <time.h>

#if defined(__x86_64__)
#include <cpuid.h>
#include <sys/syscall.h>
#include <unistd.h>
#else
#include <sys/auxv.h>
#endif

static const struct {
    const char *name;
    isa base;
} sets[ISA_COUNT] = {{"portable", ISA_PORTABLE}, {"avx2", ISA_AVX2},     {"avxvnni", ISA_AVX2},
                     {"avx512bw", ISA_AVX512},   {"avx512", ISA_AVX512}, {"amx", ISA_AVX512},
                     {"neon", ISA_NEON},         {"i8mm", ISA_NEON}};

const char *isa_name(isa set) {
    return sets[set].name;
}

isa isa_base(isa set) {
    return sets[set].base;
}

#if defined(__x86_64__)

/* Not every compiler knows these by name. */
static bool has_extension(isa set) {
    enum { AVX_VNNI = 1 << 4, AMX_BF16_TILES_INT8 = 0xD << 22 };
    enum { REQUEST_PERMISSION = 0x1023, TILE_DATA = 18 };
    unsigned a = 0, b = 0, c = 0, d = 0;
    if (set != ISA_AVX_VNNI && set != ISA_AMX) return true;
    __get_cpuid_count(7, set == ISA_AVX_VNNI, &a, &b, &c, &d);
    if (set == ISA_AVX_VNNI) return a & AVX_VNNI;
    return (d & AMX_BF16_TILES_INT8) == AMX_BF16_TILES_INT8 &&
           __builtin_cpu_supports("avx512vnni") &&
           syscall(SYS_arch_prctl, REQUEST_PERMISSION, TILE_DATA) == 0;
}

bool isa_available(isa set) {
    bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
                __builtin_cpu_supports("bmi2");
    bool avx512 = avx2 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
                  __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
    if (isa_base(set) == ISA_AVX2) return avx2 && has_extension(set);
    if (isa_base(set) == ISA_AVX512) return avx512 && has_extension(set);
    return set == ISA_PORTABLE;
}

#else

bool isa_available(isa set) {
    if (set == ISA_I8MM)
        return getauxval(AT_HWCAP) & HWCAP_ASIMDDP && getauxval(AT_HWCAP2) & HWCAP2_I8MM;
    return set == ISA_PORTABLE || set == ISA_NEON;
}

#endif

bool isa_is_forced(void) {
    const char *wanted = getenv("LOQUO_KERNELS");
    return wanted && *wanted;
}

lq_status isa_select(isa *set, lq_error *error) {
    const char *wanted = getenv("LOQUO_KERNELS");
    bool forced = wanted && isa_is_forced();
    for (int candidate = ISA_COUNT - 1; candidate >= 0; candidate--) {
        *set = (isa)candidate;
        if (forced && strcmp(wanted, isa_name(*set)) != 0) continue;
        if (isa_available(*set)) return LQ_OK;
        if (forced)
            return fail(error, LQ_ERROR_UNSUPPORTED,
                        "LOQUO_KERNELS=%s: this CPU can't run that set", wanted);
    }
    return fail(error, LQ_ERROR_UNSUPPORTED,
                "LOQUO_KERNELS=%s: the kernel sets are portable, avx2, avxvnni, avx512bw, avx512, "
                "amx, neon and i8mm",
                wanted);
}

/* The first two numbers after `label`, on the first line of a file that begins with it. SIZE_MAX
 * stands for one that is absent or is a word, such as "max". */
typedef struct reading {
    size_t first, second;
} reading;

static reading read_numbers(const char *folder, const char *name, const char *label) {
    reading found = {SIZE_MAX, SIZE_MAX};
    char line[1024];
    if (snprintf(line, sizeof line, "%s/%s", folder, name) >= (int)sizeof line) return found;
    FILE *file = fopen(line, "re");
    if (!file) return found;
    while (fgets(line, sizeof line, file)) {
        if (strncmp(line, label, strlen(label)) != 0) continue;
        char *start = line + strlen(label);
        char *end = NULL;
        size_t number = strtoull(start, &end, 10);
        if (end != start) found = (reading){number, strtoull(end, NULL, 10)};
        break;
    }
    fclose(file);
    return found;
}

/* The least of `limit` over this process's control group and its ancestors. */
static size_t least_over_cgroups(const char *controller, size_t (*limit)(const char *folder)) {
    size_t least = SIZE_MAX;
    FILE *groups = fopen("/proc/self/cgroup", "re");
    if (!groups) return least;
    for (char line[512]; fgets(line, sizeof line, groups);) {
        line[strcspn(line, "\n")] = '\0';
        char *path = strstr(line, ":/");
        if (!path) continue;
        *path++ = '\0';
        bool unified = strcmp(line, "0:") == 0;
        if (!unified && !strstr(line, controller)) continue;
        for (char *end = path + strlen(path); end; end = strrchr(path, '/')) {
            *end = '\0';
            char folder[600];
            snprintf(folder, sizeof folder, "/sys/fs/cgroup/%s%s", unified ? "" : controller, path);
            least = min_size(least, limit(folder));
        }
    }
    fclose(groups);
    return least;
}

static size_t cgroup_cpus(const char *folder) {
    reading quota = read_numbers(folder, "cpu.max", "");
    if (quota.first == SIZE_MAX)
        quota = (reading){read_numbers(folder, "cpu.cfs_quota_us", "").first,
                          read_numbers(folder, "cpu.cfs_period_us", "").first};
    return quota.first == SIZE_MAX || !quota.second ? SIZE_MAX
                                                    : divide_up(quota.first, quota.second);
}

/* The kernel refuses a mask that is smaller than its own, which may be larger than a cpu_set_t. */
static size_t allowed_cpus(void) {
    enum { MOST_CPUS = 1 << 16 };
    cpu_set_t allowed[MOST_CPUS / CPU_SETSIZE];
    if (sched_getaffinity(0, sizeof allowed, allowed) != 0) return 1;
    return (size_t)CPU_COUNT_S(sizeof allowed, allowed);
}

size_t machine_cpus(void) {
    return max_size(1, min_size(allowed_cpus(), least_over_cgroups("cpu", cgroup_cpus)));
}

static size_t room_left(size_t limit, size_t used) {
    return limit == SIZE_MAX || used == SIZE_MAX ? limit : limit - min_size(limit, used);
}

/* The page cache gives way, so only anonymous memory counts as used. */
static size_t cgroup_memory(const char *folder) {
    return min_size(room_left(read_numbers(folder, "memory.max", "").first,
                              read_numbers(folder, "memory.stat", "anon ").first),
                    room_left(read_numbers(folder, "memory.limit_in_bytes", "").first,
                              read_numbers(folder, "memory.stat", "total_rss ").first));
}

static size_t proc_bytes(const char *name, const char *label) {
    return checked_multiply(read_numbers("/proc", name, label).first, 1024);
}

size_t machine_free_memory(void) {
    size_t room = min_size(proc_bytes("meminfo", "MemAvailable:"),
                           least_over_cgroups("memory", cgroup_memory));
    struct rlimit limit;
    if (getrlimit(RLIMIT_AS, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY)
        room = min_size(room, room_left(limit.rlim_cur, proc_bytes("self/status", "VmSize:")));
    return room;
}

static double read_clock(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

double machine_seconds(void) {
    return read_clock(CLOCK_MONOTONIC);
}

double machine_thread_seconds(void) {
    return read_clock(CLOCK_THREAD_CPUTIME_ID);
}
