// Functions that show how the SDK behaves. test.yaml says what each must do.
#include <stdio.h>
#include <stdlib.h>

#include "wasmill.h"

static bool says(wm_value value, const char *text) { return strcmp(wm_cstr(value), text) == 0; }

static void obey(wm_row row) {
    const wm_context *now = wm_current();
    wm_value order = row.at[0], parts[3] = {order};
    if (wm_is_null(order)) wm_fail("`value` is NULL");
    if (says(order, "throw")) wm_fail("boom at %s", __FILE_NAME__);
    if (says(order, "speak")) {
        puts("printed é");
        wm_log(WM_WARN, "warned");
    }
    if (says(order, "word")) parts[0] = wm_param("word");
    if (says(order, "random")) parts[0] = wm_format("%u", arc4random());
    if (says(order, "where")) {
        parts[0] = wm_string(now->query_id);
        parts[1] = wm_format("%llu", now->batch_id);
        parts[2] = wm_format("%lld", now->time_ms);
    }
    wm_row all = {parts, says(order, "where") ? 3 : 1};
    wm_emit(WM_ROW(wm_items(all), wm_decimal(says(order, "huge") ? 10000 : -125)));
}

WM_FUNCTION(obey, .kind = WM_MAP, .input = "value string",
            .output = "`parts` array < varchar(9) > not null comment 'a, b', amount: numeric(4, 2)",
            .params = {{"word", "string"}}, .on_row = obey)

static void fan_out(wm_row row) {
    char *pad = memset(wm_alloc(100), 'x', 100);
    for (int64_t i = 0; i < llabs(row.at[0].integer); i++) wm_emit(WM_ROW(wm_int(i), wm_bytes(pad, 100)));
    if (row.at[0].integer < 0) wm_fail("changed my mind");
}

WM_FUNCTION(fan_out, .kind = WM_FLAT_MAP, .input = "n BIGINT", .output = "STRUCT<i: BIGINT, pad: STRING>",
            .on_row = fan_out)

static bool open_relay(void) {
    puts("opened");
    return !says(wm_param("url"), "skip");
}

static void relay(wm_row row) {
    wm_value columns = wm_string(wm_column_name(0));
    for (size_t i = 1; i < row.length; i++) columns = wm_format("%s,%s", wm_cstr(columns), wm_column_name(i));
    wm_row headers = WM_ROW(wm_string("X-Columns"), columns);
    wm_response response = wm_fetch((wm_request){"POST", wm_cstr(wm_param("url")), headers, row.at[row.length - 1].text});
    if (!wm_require_success(response)) return;
    for (const wm_value *name = response.headers.at; name < response.headers.at + response.headers.length; name += 2) {
        if (says(*name, "x-echo")) printf("%d %s %s\n", response.status, wm_cstr(name[1]), response.body.data);
    }
}

static void close_relay(const char *error) { printf("closed %s\n", error ? error : "cleanly"); }

WM_FUNCTION(relay, .kind = WM_FOREACH, .params = {{"url", "string", .required = true}}, .on_open = open_relay,
            .on_row = relay, .on_close = close_relay)

enum { LAST, ENTRIES, DOUBLES };

static void apply(wm_value op, wm_value n) {
    wm_row found;
    if (says(op, "set")) wm_set(LAST, WM_ROW(n));
    for (int64_t i = 0; says(op, "fill") && i < n.integer; i++) {
        wm_append(ENTRIES, WM_ROW(wm_int(i)));
        wm_put(DOUBLES, WM_ROW(wm_int(i)), WM_ROW(wm_int(2 * i)));
    }
    if (says(op, "take")) {
        wm_set(LAST, wm_lookup(DOUBLES, WM_ROW(n), &found) ? found : WM_ROW(wm_int(-1)));
        wm_remove(DOUBLES, WM_ROW(n));
    }
    if (says(op, "timer")) wm_register_timer(n.integer);
    for (int variable = WM_TIMERS; says(op, "clear") && variable <= DOUBLES; variable++) wm_clear(variable);
    if (says(op, "fail")) wm_fail("told to fail");
}

// The sum of the last column, or for the timers their number.
static wm_value total_of(int variable) {
    int64_t total = 0;
    wm_scan(variable);
    for (wm_row row; wm_scan_next(variable, &row);) total += variable == WM_TIMERS ? 1 : row.at[row.length - 1].integer;
    return wm_int(total);
}

static void summarise(int64_t rows) {
    wm_row last;
    wm_emit(WM_ROW(wm_int(rows), total_of(ENTRIES), total_of(DOUBLES), total_of(WM_TIMERS),
                   wm_get(LAST, &last) ? last.at[0] : wm_null()));
}

static void apply_all(wm_row key) {
    (void)key;
    int64_t rows = 0;
    for (wm_row command; wm_next_row(&command); rows++) apply(command.at[0], command.at[1]);
    summarise(rows);
}

static void note_timer(wm_row key, int64_t expiry_ms) {
    (void)key;
    wm_set(LAST, WM_ROW(wm_int(expiry_ms)));
    summarise(0);
}

WM_FUNCTION(ledger, .kind = WM_STATEFUL, .input = "op STRING, n BIGINT",
            .output = "rows BIGINT, listed BIGINT, mapped BIGINT, timers BIGINT, last BIGINT",
            .params = {{"ttl_ms", "integer"}},
            .state = {[LAST] = {"last", WM_VALUE_STATE, "value BIGINT", .ttl_ms = 1000000, .ttl_param = "ttl_ms"},
                      [ENTRIES] = {"entries", WM_LIST_STATE, "value BIGINT"},
                      [DOUBLES] = {"doubles", WM_MAP_STATE, .key = "key BIGINT", .value = "value BIGINT"}},
            .on_rows = apply_all, .on_timer = note_timer)
