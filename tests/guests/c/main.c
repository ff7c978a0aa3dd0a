// The reference functions, as tests/conformance/reference_functions.py specifies them.
#include <ctype.h>
#include <errno.h>
#include <stdlib.h>

#include "wasmill.h"

#define ALL_TYPES                                                                                      \
    "flag BOOLEAN, i8 TINYINT, i16 SMALLINT, i32 INT, i64 BIGINT, f32 FLOAT, f64 DOUBLE, "             \
    "amount DECIMAL(18,4), name STRING, raw BINARY, day DATE, ts TIMESTAMP, numbers ARRAY<INT>, "      \
    "scores MAP<STRING,INT>, point STRUCT<x: INT, label: STRING>, points ARRAY<STRUCT<x: INT, label: STRING>>"

static int compare_texts(wm_text a, wm_text b) {
    int order = memcmp(a.data, b.data, a.length < b.length ? a.length : b.length);
    return order ? order : (a.length > b.length) - (a.length < b.length);
}

static void shout(wm_row row) {
    if (wm_is_null(row.at[0])) return;
    wm_text text = row.at[0].text;
    char *loud = wm_alloc(text.length + 1);
    for (size_t i = 0; i < text.length; i++) loud[i] = toupper((unsigned char)text.data[i]);
    loud[text.length] = '!';
    wm_emit(WM_ROW(wm_bytes(loud, text.length + 1)));
}

WM_FUNCTION(shout, .kind = WM_SCALAR, .doc = "Upper-cases a to z and adds \"!\".", .input = "s STRING",
            .output = "result STRING", .on_row = shout)

static void add_tax(wm_row row) {
    if (wm_is_null(row.at[0]) || wm_is_null(row.at[1])) return;
    wm_emit(WM_ROW(wm_double(row.at[0].number * (100.0 + row.at[1].integer) / 100.0)));
}

WM_FUNCTION(add_tax, .kind = WM_SCALAR, .input = "amount DOUBLE, percent INT", .output = "result DOUBLE",
            .on_row = add_tax)

// Takes the text up to the next space from `rest`, whose data is NULL after the last field.
static wm_value next_field(wm_text *rest) {
    const char *space = memchr(rest->data, ' ', rest->length);
    wm_value field = wm_bytes(rest->data, space ? (size_t)(space - rest->data) : rest->length);
    *rest = space ? (wm_text){space + 1, rest->length - field.text.length - 1} : (wm_text){0};
    return field;
}

static bool parse_integer(wm_value *field) {
    wm_text text = field->text;
    char *end;
    errno = 0;
    *field = wm_int(strtoll(text.data, &end, 10));
    return errno == 0 && text.length > 0 && end == text.data + text.length;
}

static void parse_access_line(wm_row row) {
    enum { IP, METHOD = 5, PATH, STATUS = 8, BYTES, FIELDS };
    wm_value fields[FIELDS];
    wm_text rest = row.at[0].text;
    size_t count = 0;
    while (rest.data && count < FIELDS) fields[count++] = next_field(&rest);
    bool is_whole = count == FIELDS && !rest.data;
    bool is_unsized = is_whole && compare_texts(fields[BYTES].text, (wm_text){"-", 1}) == 0;
    if (!is_whole || !parse_integer(&fields[STATUS]) || !(is_unsized || parse_integer(&fields[BYTES]))) {
        wm_fail("malformed access line");
        return;
    }
    wm_text method = fields[METHOD].text;
    size_t quotes = *method.data == '"';
    wm_emit(WM_ROW(fields[IP], wm_bytes(method.data + quotes, method.length - quotes), fields[PATH], fields[STATUS],
                   is_unsized ? wm_null() : fields[BYTES]));
}

WM_FUNCTION(parse_access_line, .kind = WM_MAP, .input = "value STRING",
            .output = "ip STRING, method STRING, path STRING, status INT, bytes BIGINT", .on_row = parse_access_line)

WM_FUNCTION(echo_types, .kind = WM_MAP, .input = ALL_TYPES, .output = ALL_TYPES, .on_row = wm_emit)

static void fail_on(wm_row row) {
    if (!wm_is_null(row.at[0]) && compare_texts(row.at[0].text, wm_param("value").text) == 0) {
        wm_fail("refused value: %s", wm_cstr(row.at[0]));
    } else {
        wm_emit(row);
    }
}

WM_FUNCTION(fail_on, .kind = WM_MAP, .input = "value STRING", .output = "value STRING",
            .params = {{"value", "string", .required = true}}, .on_row = fail_on)

static void split_words(wm_row row) {
    int64_t min_length = wm_param("min_length").integer, position = 0;
    for (wm_text rest = row.at[0].text; rest.data;) {
        wm_value word = next_field(&rest);
        int64_t code_points = 0;
        for (size_t i = 0; i < word.text.length; i++) code_points += (word.text.data[i] & 0xC0) != 0x80;
        if (code_points > 0 && code_points >= min_length) wm_emit(WM_ROW(word, wm_int(position)));
        position += code_points > 0;
    }
}

WM_FUNCTION(split_words, .kind = WM_FLAT_MAP, .input = "value STRING", .output = "word STRING, position INT",
            .params = {{"min_length", "integer"}}, .on_row = split_words)

static wm_value label(wm_row key) {
    wm_value last = key.at[key.length - 1];
    if (last.tag != WM_TEXT) last = wm_is_null(last) ? wm_string("null") : wm_format("%lld", last.integer);
    if (key.length == 1) return last;
    return wm_format("%s/%s", wm_cstr(label((wm_row){key.at, key.length - 1})), wm_cstr(last));
}

// Each of the stateful functions has one variable.
enum { STATE };

static void seed_total(wm_row key, wm_row row) {
    (void)key;
    wm_set(STATE, row);
}

static void running_total(wm_row key) {
    wm_row row;
    int64_t total = wm_get(STATE, &row) ? row.at[0].integer : 0;
    while (wm_next_row(&row)) {
        if (__builtin_add_overflow(total, row.at[0].integer, &total)) wm_fail("the total overflows BIGINT");
    }
    wm_value reset_at = wm_param("reset_at");
    if (!wm_is_null(reset_at) && total >= reset_at.integer) {
        wm_clear(STATE);
    } else {
        wm_set(STATE, WM_ROW(wm_int(total)));
    }
    wm_emit(WM_ROW(label(key), wm_int(total)));
}

WM_FUNCTION(running_total, .kind = WM_STATEFUL, .input = "amount BIGINT", .output = "key STRING, total BIGINT",
            .initial = "total BIGINT", .params = {{"reset_at", "integer"}},
            .state = {{"total", WM_VALUE_STATE, "total BIGINT"}}, .on_rows = running_total, .on_initial = seed_total)

// The key's rows in order. The caller frees the array.
static wm_row *sorted_rows(size_t *count, int (*compare)(const void *, const void *)) {
    wm_row *rows = NULL, row;
    for (size_t room = *count = 0; wm_next_row(&row); rows[(*count)++] = wm_keep(row)) {
        if (*count == room && !(rows = realloc(rows, (room = 2 * room + 8) * sizeof row))) abort();
    }
    qsort(rows, *count, sizeof row, compare);
    return rows;
}

static wm_value first_of(const void *row) { return ((const wm_row *)row)->at[0]; }

static int by_seq(const void *a, const void *b) {
    return (first_of(a).integer > first_of(b).integer) - (first_of(a).integer < first_of(b).integer);
}

static void last_three(wm_row key) {
    size_t count, seen = 0;
    wm_row *rows = sorted_rows(&count, by_seq);
    for (size_t i = 0; i < count; i++) wm_append(STATE, WM_ROW(rows[i].at[1]));
    free(rows);
    wm_value items[3];
    wm_scan(STATE);
    for (wm_row element; wm_scan_next(STATE, &element); seen++) {
        if (seen >= 3) memmove(items, items + 1, 2 * sizeof *items);
        items[seen < 3 ? seen : 2] = wm_keep(element).at[0];
    }
    if (seen > 3) {
        wm_clear(STATE);
        for (size_t i = 0; i < 3; i++) wm_append(STATE, WM_ROW(items[i]));
    }
    wm_emit(WM_ROW(label(key), wm_items((wm_row){items, seen < 3 ? seen : 3})));
}

WM_FUNCTION(last_three, .kind = WM_STATEFUL, .input = "seq BIGINT, item STRING",
            .output = "key STRING, items ARRAY<STRING>", .state = {{"recent", WM_LIST_STATE, "item STRING"}},
            .on_rows = last_three)

static int by_item(const void *a, const void *b) {
    int nulls_first = wm_is_null(first_of(b)) - wm_is_null(first_of(a));
    return nulls_first ? nulls_first : compare_texts(first_of(a).text, first_of(b).text);
}

static void item_counts(wm_row key) {
    size_t count;
    wm_row *rows = sorted_rows(&count, by_item), found;
    for (size_t first = 0, next = 0; first < count; first = next) {
        int64_t n = 0;
        while (next < count && by_item(&rows[first], &rows[next]) == 0) n += rows[next++].at[1].integer;
        wm_row item = {rows[first].at, 1};
        if (wm_is_null(item.at[0])) continue;
        if (wm_lookup(STATE, item, &found)) n += found.at[0].integer;
        if (n > 0) {
            wm_put(STATE, item, WM_ROW(wm_int(n)));
        } else {
            wm_remove(STATE, item);
        }
    }
    free(rows);
    wm_scan(STATE);
    while (wm_scan_next(STATE, &found)) wm_emit(WM_ROW(label(key), found.at[0], found.at[1]));
}

WM_FUNCTION(item_counts, .kind = WM_STATEFUL, .input = "item STRING, delta BIGINT",
            .output = "key STRING, item STRING, n BIGINT",
            .state = {{"counts", WM_MAP_STATE, .key = "item STRING", .value = "n BIGINT"}}, .on_rows = item_counts)

enum { FIRST_MS, LAST_MS, N };

static void extend_session(wm_row key) {
    (void)key;
    int64_t gap = wm_param("gap_ms").integer, first = INT64_MAX, last = INT64_MIN, n = 0;
    wm_row row;
    while (wm_next_row(&row)) {
        if (wm_is_null(row.at[0])) continue;
        int64_t millis = row.at[0].integer / 1000 - (row.at[0].integer % 1000 < 0);
        if (millis < first) first = millis;
        if (millis > last) last = millis;
        n++;
    }
    if (n == 0) return;
    if (wm_get(STATE, &row)) {
        wm_delete_timer(row.at[LAST_MS].integer + gap);
        if (row.at[FIRST_MS].integer < first) first = row.at[FIRST_MS].integer;
        if (row.at[LAST_MS].integer > last) last = row.at[LAST_MS].integer;
        n += row.at[N].integer;
    }
    wm_set(STATE, WM_ROW(wm_int(first), wm_int(last), wm_int(n)));
    wm_register_timer(last + gap);
}

static void close_session(wm_row key, int64_t expiry_ms) {
    wm_row session;
    if (!wm_get(STATE, &session)) return;
    wm_clear(STATE);
    wm_emit(WM_ROW(label(key), wm_int(session.at[FIRST_MS].integer * 1000), wm_int(session.at[LAST_MS].integer * 1000),
                   wm_int(expiry_ms * 1000), session.at[N]));
}

WM_FUNCTION(idle_sessions, .kind = WM_STATEFUL, .input = "ts TIMESTAMP",
            .output = "key STRING, first_seen TIMESTAMP, last_seen TIMESTAMP, closed_at TIMESTAMP, n BIGINT",
            .params = {{"gap_ms", "integer", .required = true}},
            .state = {{"session", WM_VALUE_STATE, "first_ms BIGINT, last_ms BIGINT, n BIGINT"}},
            .on_rows = extend_session, .on_timer = close_session)
