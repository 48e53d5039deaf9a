#include "base/dynamic.h"

#include <dlfcn.h>
#include <string.h>

lq_status dynamic_load(const char *library, const char *purpose, const dynamic_symbol *symbols,
                       size_t count, lq_error *error) {
    void *handle = dlopen(library, RTLD_NOW | RTLD_GLOBAL); // its plug-ins need its symbols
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
