#include "wasmill.h"

static void domain_of(wm_row row) {
    const char *at = strrchr(wm_cstr(row.at[0]), '@');
    wm_emit(WM_ROW(at ? wm_string(at + 1) : wm_null()));
}

WM_FUNCTION(domain_of, .kind = WM_SCALAR, .doc = "The part of an address after the @.",
            .input = "email STRING", .output = "domain STRING", .on_row = domain_of)
