#include "base/dynamic.h"

#include <dlfcn.h>
#include <string.h>

static lq_status load(const char *library, int scope, const char *purpose,
                      const dynamic_symbol *symbols, size_t count, lq_error *error) {
    void *handle = dlopen(library, RTLD_NOW | scope);
    if (!handle)
        return fail(error, LQ_ERROR_UNSUPPORTED, "%s needs %s: %s", purpose, library, dlerror());
    for (size_t i = 0; i < count; i++) {
        void *address = dlsym(handle, symbols[i].name);
        if (!address)
            return fail(error, LQ_ERROR_UNSUPPORTED, "%s needs a %s that has %s", purpose, library,
                        symbols[i].name);
        memcpy(symbols[i].pointer, &address, sizeof address);
    }
    return LQ_OK;
}

lq_status dynamic_load(const char *library, const char *purpose, const dynamic_symbol *symbols,
                       size_t count, lq_error *error) {
    return load(library, RTLD_GLOBAL, purpose, symbols, count, error); // for its plug-ins
}

lq_status dynamic_load_apart(const char *library, const char *purpose,
                             const dynamic_symbol *symbols, size_t count, lq_error *error) {
    return load(library, RTLD_LOCAL, purpose, symbols, count, error);
}
