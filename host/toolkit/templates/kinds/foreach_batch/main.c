#include <stdio.h>

#include "wasmill.h"

static void report(void) {
    int count = 0;
    double total = 0;
    for (wm_row payment; wm_next_row(&payment); count++) total += payment.at[0].number;
    wm_value url = wm_param("url");
    wm_value message = wm_format("%d payments came to %.2f", count, total);
    if (wm_is_null(url)) {
        puts(wm_cstr(message));
    } else {
        wm_require_success(wm_fetch((wm_request){"POST", wm_cstr(url), .body = message.text}));
    }
}

WM_FUNCTION(report, .kind = WM_FOREACH_BATCH,
            .doc = "Posts one message about many payments, or without a URL prints it.",
            .input = "amount DOUBLE", .params = {{"url", "string"}}, .on_batch = report)
