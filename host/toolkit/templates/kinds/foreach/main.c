#include <stdio.h>

#include "wasmill.h"

enum { CARD, AMOUNT };

static void notify(wm_row payment) {
    wm_value url = wm_param("url");
    wm_value message = wm_format("%s paid %.2f", wm_cstr(payment.at[CARD]), payment.at[AMOUNT].number);
    if (wm_is_null(url)) {
        puts(wm_cstr(message));
    } else {
        wm_require_success(wm_fetch((wm_request){"POST", wm_cstr(url), .body = message.text}));
    }
}

WM_FUNCTION(notify, .kind = WM_FOREACH, .doc = "Posts a message about each payment, or without a URL prints it.",
            .input = "card STRING, amount DOUBLE", .params = {{"url", "string"}}, .on_row = notify)
