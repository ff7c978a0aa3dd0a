#include "wasmill.h"

enum { QUIET_MS = 10 * 60 * 1000 };
enum { TS, AMOUNT };
enum { TOTAL, LATEST };
enum { SPREE };

static void add_payments(wm_row key) {
    (void)key;
    wm_row row;
    bool has_begun = wm_get(SPREE, &row);
    double total = has_begun ? row.at[TOTAL].number : 0;
    int64_t latest = has_begun ? row.at[LATEST].integer : INT64_MIN;
    while (wm_next_row(&row)) {
        total += row.at[AMOUNT].number;
        if (row.at[TS].integer > latest) latest = row.at[TS].integer;
    }
    wm_set(SPREE, WM_ROW(wm_double(total), wm_int(latest)));
    wm_clear(WM_TIMERS);
    wm_register_timer(latest / 1000 + QUIET_MS);
}

static void end_spree(wm_row key, int64_t expiry_ms) {
    (void)expiry_ms;
    wm_row spree;
    if (wm_get(SPREE, &spree)) wm_emit(WM_ROW(key.at[0], spree.at[TOTAL]));
    wm_clear(SPREE);
}

WM_FUNCTION(spending, .kind = WM_STATEFUL,
            .doc = "Adds up a card's payments, and reports the total once the card has gone quiet.",
            .input = "ts TIMESTAMP, amount DOUBLE", .output = "card STRING, total DOUBLE",
            .state = {[SPREE] = {"spree", WM_VALUE_STATE, "total DOUBLE, latest TIMESTAMP"}},
            .on_rows = add_payments, .on_timer = end_spree)
