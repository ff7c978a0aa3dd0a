// The component's exports, and what a handler calls while one of them runs.
#include <stdio.h>

#include "internal.h"

typedef enum { INITIAL, INPUT, TIMERS } phase;

typedef struct {
    wm_text name;
    uint8_t kind;
    wm_text key, value;
    uint64_t ttl_ms;
} abi_variable;

typedef struct {
    uint8_t kind;
    wm_text input, output;
    abi_list state;
    bool has_initial;
    wm_text initial;
} abi_signature;

typedef struct {
    wm_text name, type;
    bool required;
} abi_param;

typedef struct {
    wm_text name, doc;
    abi_list params;
    abi_signature signature;
    abi_list extras;
} abi_function;

typedef struct {
    uint32_t item;
    abi_failure error;
} abi_item_failure;

typedef struct {
    uint32_t handled;
    abi_owned_rows output;
    abi_list writes, failures;
} abi_outcome;

// Serves for every export's result, since all their payloads start at the same place.
typedef struct {
    bool is_error;
    union {
        abi_failure failure;
        abi_signature signature;
        abi_outcome outcome;
        bool is_wanted;
    };
} abi_result;

typedef struct {
    bool is_some;
    abi_table table;
} abi_next_rows;

HOST("log") void host_log(uint32_t level, const char *message, size_t length);
HOST("next-rows") void host_next_rows(abi_next_rows *next);
HOST("flush")
void host_flush(uint32_t rows, const void *buffers, size_t buffer_count, const void *owners, size_t owners_length,
                const void *writes, size_t write_count);

uint32_t wm_item;

static buffer declared;
static const wm_function *function;
static wm_context context;
static column key_row, phase_rows[TIMERS + 1];
static builder output;
// The rows that `wm_next_row` has yet to give.
static struct {
    column *rows;
    size_t next, end;
    bool more;
} remaining;
static size_t emitted;
// That of the item in hand, if it has a message.
static abi_failure failure;
static buffer failures;
static abi_result result;
// For the instance, the call's arguments, its failures, the page of rows, the key and the row.
static arena lasting, arguments, failure_memory, page_memory, key_memory, row_memory;

void wm_declare(const wm_function *added) { wm_buffer_add(&declared, &added, sizeof added); }

const wm_context *wm_current(void) { return &context; }

const char *wm_column_name(size_t place) {
    return place < phase_rows[INPUT].part_count ? phase_rows[INPUT].parts[place].name : NULL;
}

static void record_failure(bool retryable, const char *format, va_list values) {
    if (failure.message.data) return;
    wm_text text = wm_lower_text(wm_arena_format(&wm_outbox, format, values).data);
    failure = (abi_failure){wm_arena_text(&failure_memory, text.data, text.length), retryable};
}

void wm_fail(const char *format, ...) {
    va_list values;
    va_start(values, format);
    record_failure(false, format, values);
    va_end(values);
}

void wm_retry(const char *format, ...) {
    va_list values;
    va_start(values, format);
    record_failure(true, format, values);
    va_end(values);
}

void wm_log(wm_level level, const char *format, ...) {
    va_list values;
    va_start(values, format);
    wm_text text = wm_lower_text(wm_arena_format(&wm_outbox, format, values).data);
    va_end(values);
    host_log(level, text.data, text.length);
    wm_arena_reset(&wm_outbox);
}

void wm_flush(abi_owned_rows rows, abi_list writes) {
    host_flush(rows.data.rows, rows.data.buffers.items, rows.data.buffers.count, rows.owners.items, rows.owners.count,
               writes.items, writes.count);
    wm_arena_reset(&wm_outbox);
}

void wm_emit(wm_row row) {
    if (function->kind <= WM_MAP && emitted++ > 0) {
        wm_fail("a second row was emitted; only WM_FLAT_MAP and WM_STATEFUL can do that");
    } else if (wm_add_row(&output, row, (wm_row){0}, 0) && wm_is_full(&output)) {
        wm_flush(wm_take_rows(&output), (abi_list){0});
    }
}

bool wm_next_row(wm_row *row) {
    while (remaining.next == remaining.end && remaining.more) {
        abi_next_rows next;
        wm_arena_reset(wm_inbox = &page_memory);
        host_next_rows(&next);
        wm_inbox = NULL;
        if (!(remaining.more = next.is_some)) break;
        wm_open_table(remaining.rows, next.table);
        remaining.next = 0;
        remaining.end = next.table.rows;
    }
    if (remaining.next == remaining.end) return false;
    wm_arena_reset(&row_memory);
    *row = wm_read_row(remaining.rows, remaining.next++, &row_memory);
    return true;
}

static void offer_rows(column *rows, size_t start, size_t end, bool more) {
    remaining.rows = rows;
    remaining.next = start;
    remaining.end = end;
    remaining.more = more;
}

// By now the host has read the last export's result.
static void enter(void) {
    wm_inbox = NULL;
    wm_arena_reset(&wm_outbox);
    wm_arena_reset(&wm_scratch);
    wm_arena_reset(&failure_memory);
    failure = (abi_failure){0};
    failures.length = 0;
    offer_rows(NULL, 0, 0, false);
}

static void enter_batch(uint64_t batch_id, int64_t time_ms, uint32_t has_watermark, int64_t watermark_ms) {
    enter();
    context = (wm_context){context.query_id, context.partition, batch_id, time_ms, has_watermark, watermark_ms};
}

// A failure that no item has taken fails the whole call.
static abi_result *leave(void) {
    fflush(stdout);
    result.is_error = failure.message.data != NULL;
    if (result.is_error) result.failure = failure;
    wm_arena_reset(wm_inbox = &arguments);
    return &result;
}

static abi_signature signature_of(const wm_function *f) {
    abi_variable *state = wm_arena_alloc(&wm_outbox, WM_MOST_VARIABLES * sizeof *state);
    size_t count = 0;
    for (const wm_state_spec *s = f->state; count < WM_MOST_VARIABLES && s->name; s++) {
        wm_value ttl = s->ttl_param ? wm_param(s->ttl_param) : wm_null();
        if (!wm_is_null(ttl) && (ttl.tag != WM_INT || ttl.integer < 1)) {
            wm_fail("param `%s` is the TTL of `%s`; give an integer of at least 1", s->ttl_param, s->name);
        }
        state[count++] = (abi_variable){wm_lower_text(s->name), s->kind, wm_lower_text(s->key), wm_lower_text(s->value),
                                        wm_is_null(ttl) ? s->ttl_ms : (uint64_t)ttl.integer};
    }
    return (abi_signature){f->kind,        wm_lower_text(f->input), wm_lower_text(f->output),
                           {state, count}, f->initial != NULL,      wm_lower_text(f->initial)};
}

static size_t declared_count(void) { return declared.length / sizeof function; }

static const wm_function *declared_at(size_t i) { return ((const wm_function **)declared.data)[i]; }

EXPORT("describe") const abi_list *wm_describe(void) {
    static abi_list described;
    enter();
    abi_function *all = wm_arena_alloc(&wm_outbox, declared_count() * sizeof *all);
    for (size_t i = 0; i < declared_count(); i++) {
        const wm_function *f = declared_at(i);
        abi_param *params = wm_arena_alloc(&wm_outbox, WM_MOST_PARAMS * sizeof *params);
        size_t count = 0;
        for (const wm_param_spec *p = f->params; count < WM_MOST_PARAMS && p->name; p++) {
            params[count++] = (abi_param){wm_lower_text(p->name), wm_lower_text(p->type), p->required};
        }
        all[i] = (abi_function){wm_lower_text(f->name), wm_lower_text(f->doc), {params, count}, signature_of(f), {0}};
    }
    described = (abi_list){all, declared_count()};
    leave();
    return &described;
}

static const char *missing_handler(void) {
    if (function->kind == WM_FOREACH_BATCH) return function->on_batch ? NULL : "on_batch";
    if (function->kind != WM_STATEFUL) return function->on_row ? NULL : "on_row";
    if (function->initial && !function->on_initial) return "on_initial";
    return function->on_rows ? NULL : "on_rows";
}

EXPORT("configure")
abi_result *wm_configure(const char *name, size_t name_length, const char *params, size_t params_length) {
    enter();
    name = wm_arena_text(&wm_scratch, name, name_length).data;
    for (size_t i = 0; i < declared_count(); i++) {
        if (strcmp(declared_at(i)->name, name) == 0) function = declared_at(i);
    }
    wm_read_params(function, (wm_text){params, params_length});
    if (missing_handler()) wm_fail("it lacks a handler; give it .%s", missing_handler());
    if (function->on_configure) function->on_configure();
    result.signature = signature_of(function);
    return leave();
}

EXPORT("start")
abi_result *wm_start(const char *id, size_t id_length, uint32_t partition, const char *input, size_t input_length,
                     const char *key, size_t key_length, const void *extras, size_t extra_count) {
    (void)extras, (void)extra_count;
    enter();
    setvbuf(stdout, NULL, _IOLBF, 0);
    context.query_id = wm_arena_text(&lasting, id, id_length).data;
    context.partition = partition;
    key_row = wm_parse_columns(wm_arena_text(&lasting, key, key_length).data, NULL);
    phase_rows[INITIAL] = wm_parse_columns(function->initial, NULL);
    phase_rows[INPUT] = wm_parse_columns(wm_arena_text(&lasting, input, input_length).data, NULL);
    phase_rows[TIMERS] = wm_parse_columns("expiry BIGINT", NULL);
    output.root = wm_parse_columns(function->output, NULL);
    if (function->kind == WM_STATEFUL) wm_start_state(function);
    return leave();
}

// Moves to the next item. False if the last one is worth trying again, where the call must stop.
static bool finish_item(void) {
    abi_item_failure failed = {wm_item++, failure};
    if (failure.message.data) wm_buffer_add(&failures, &failed, sizeof failed);
    failure = (abi_failure){0};
    emitted = 0;
    wm_arena_reset(&wm_scratch);
    return !failed.error.retryable;
}

static abi_result *leave_with_outcome(void) {
    abi_list failed = {failures.data, failures.length / sizeof(abi_item_failure)};
    result.outcome = (abi_outcome){wm_item, wm_take_rows(&output), wm_take_writes(), failed};
    return leave();
}

EXPORT("transform")
abi_result *wm_transform(uint64_t batch_id, int64_t time_ms, uint32_t has_watermark, int64_t watermark_ms,
                         uint32_t count, const void *buffers, size_t buffer_count) {
    enter_batch(batch_id, time_ms, has_watermark, watermark_ms);
    column *rows = &phase_rows[INPUT];
    wm_open_table(rows, (abi_table){count, {buffers, buffer_count}});
    if (function->kind == WM_FOREACH_BATCH) {
        offer_rows(rows, 0, count, false);
        function->on_batch();
        wm_item = count;
        return leave_with_outcome();
    }
    wm_item = 0;
    do {
        function->on_row(wm_read_row(rows, wm_item, &wm_scratch));
        if (emitted == 0 && function->kind == WM_SCALAR) wm_emit(WM_ROW(wm_null()));
        if (emitted == 0 && function->kind == WM_MAP) wm_fail("no row was emitted; WM_FLAT_MAP allows that");
    } while (finish_item() && wm_item < count);
    return leave_with_outcome();
}

static void handle_key(phase now, wm_row key) {
    if (now == INPUT) {
        function->on_rows(key);
        return;
    }
    if (now == TIMERS && !function->on_timer) wm_fail("a timer fired, but the function has no .on_timer");
    for (wm_row row; !failure.message.data && wm_next_row(&row); wm_arena_reset(&wm_scratch)) {
        if (now == INITIAL) function->on_initial(key, row);
        if (now == TIMERS) function->on_timer(key, row.at[0].integer);
    }
}

EXPORT("process")
abi_result *wm_process(uint64_t batch_id, int64_t time_ms, uint32_t has_watermark, int64_t watermark_ms, phase now,
                       uint32_t key_count, const void *key_buffers, size_t key_buffer_count, const void *offsets,
                       size_t offsets_length, uint32_t row_count, const void *buffers, size_t buffer_count,
                       uint32_t more, const abi_owned_rows *values, size_t value_count) {
    (void)offsets_length;
    enter_batch(batch_id, time_ms, has_watermark, watermark_ms);
    wm_open_table(&key_row, (abi_table){key_count, {key_buffers, key_buffer_count}});
    wm_open_table(&phase_rows[now], (abi_table){row_count, {buffers, buffer_count}});
    wm_begin_state(values, value_count);
    wm_item = 0;
    do {
        wm_begin_key();
        wm_arena_reset(&key_memory);
        offer_rows(&phase_rows[now], word_at(offsets, wm_item), word_at(offsets, wm_item + 1), more);
        handle_key(now, wm_read_row(&key_row, wm_item, &key_memory));
    } while (finish_item() && wm_item < key_count);
    return leave_with_outcome();
}

EXPORT("open-partition")
abi_result *wm_open_partition(uint64_t batch_id, int64_t time_ms, uint32_t has_watermark, int64_t watermark_ms) {
    enter_batch(batch_id, time_ms, has_watermark, watermark_ms);
    result.is_wanted = !function->on_open || function->on_open();
    return leave();
}

EXPORT("close-partition")
abi_result *wm_close_partition(uint64_t batch_id, int64_t time_ms, uint32_t has_watermark, int64_t watermark_ms,
                               uint32_t has_error, const char *error, size_t error_length) {
    enter_batch(batch_id, time_ms, has_watermark, watermark_ms);
    if (function->on_close) function->on_close(has_error ? wm_arena_text(&wm_scratch, error, error_length).data : NULL);
    return leave();
}
