#include "server/mhd.h"

#include "base/dynamic.h"
#include "base/size.h"

struct mhd_calls mhd;

lq_status mhd_load(lq_error *error) {
#define SYMBOL(name) {"MHD_" #name, &mhd.name},
    const dynamic_symbol symbols[] = {MHD_CALLS(SYMBOL)};
    return dynamic_load("libmicrohttpd.so.12", "serving", symbols, COUNT_OF(symbols), error);
}
