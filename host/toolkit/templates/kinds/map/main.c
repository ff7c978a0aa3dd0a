#include "wasmill.h"

enum { CARD, AMOUNT };

static void classify(wm_row payment) {
    double large = wm_is_null(wm_param("large")) ? 100 : wm_param("large").number;
    double amount = payment.at[AMOUNT].number;
    if (amount < 0) {
        wm_fail("the amount is negative");
        return;
    }
    wm_emit(WM_ROW(payment.at[CARD], payment.at[AMOUNT], wm_string(amount >= large ? "large" : "small")));
}

WM_FUNCTION(classify, .kind = WM_MAP, .doc = "Calls a payment small or large.",
            .input = "card STRING, amount DOUBLE", .output = "card STRING, amount DOUBLE, size STRING",
            .params = {{"large", "number"}}, .on_row = classify)
