#include "base/gguf_names.h"

#include <fnmatch.h>
#include <stdlib.h>

#define NUMBER "[0-9][0-9][0-9][0-9][0-9]"

/* NULL if it is not a part. */
static const char *part_ending(const char *name) {
    if (fnmatch("*-" NUMBER "-of-" NUMBER ".gguf", name, 0) != 0) return NULL;
    const char *ending = name + strlen(name) - strlen("-00001-of-00003.gguf");
    size_t number = strtoul(ending + 1, NULL, 10);
    return number && number <= strtoul(strrchr(ending, '-') + 1, NULL, 10) ? ending : NULL;
}

size_t gguf_part_of(const char *name, size_t *index) {
    const char *ending = part_ending(name);
    *index = ending ? strtoul(ending + 1, NULL, 10) - 1 : 0;
    return ending ? strtoul(strrchr(ending, '-') + 1, NULL, 10) : 1;
}

const char *gguf_part_path(arena *memory, const char *path, size_t index) {
    const char *ending = part_ending(path);
    if (!ending) return path;
    return arena_printf(memory, "%.*s-%05zu%s", (int)(ending - path), path, index + 1,
                        ending + strlen("-00001"));
}

span gguf_stem(const char *name) {
    const char *ending = part_ending(name) ? part_ending(name) : strrchr(name, '.');
    return ending ? (span){name, (size_t)(ending - name)} : span_from(name);
}
