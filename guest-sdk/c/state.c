// State variables and timers: the call's values, writes not yet flushed, and pages being read.
#include "internal.h"

enum { PUT, REMOVE, CLEAR, ANY_KIND = -1 };

typedef struct {
    abi_table rows;
    abi_list next;
} abi_page;

typedef struct {
    bool is_some;
    abi_table table;
} abi_found;

HOST("read") void host_read(uint32_t item, uint32_t variable, const void *cursor, size_t length, abi_page *page);
HOST("lookup")
void host_lookup(uint32_t item, uint32_t variable, uint32_t rows, const void *buffers, size_t count, abi_found *found);

typedef struct {
    wm_state_spec spec;
    builder pending, wanted;
    buffer operations;
    // The call's values, or the entry that a lookup found.
    column values;
    abi_list owners;
    size_t next_value;
    // What this key has done to its value.
    enum { UNTOUCHED, WRITTEN, CLEARED } change;
    wm_row written;
    column page;
    size_t next_in_page;
    abi_list cursor;
    bool has_more_pages;
    // For the row last read, the value last written, the last lookup and the page.
    arena read_memory, written_memory, found_memory, page_memory;
} store;

static const wm_row NO_VALUES;
static const wm_state_spec TIMERS = {"timers", WM_MAP_STATE, .key = "expiry BIGINT"};

// The last is the timers.
static store stores[WM_MOST_VARIABLES + 1];
static size_t store_count;

static void add_store(wm_state_spec spec) {
    stores[store_count++] = (store){
        .spec = spec,
        .pending.root = wm_parse_columns(spec.key, spec.value),
        .wanted.root = wm_parse_columns(spec.key, NULL),
        .values = wm_parse_columns(spec.value, NULL),
        .page = wm_parse_columns(spec.key, spec.value),
    };
}

void wm_start_state(const wm_function *function) {
    for (size_t i = 0; i < WM_MOST_VARIABLES && function->state[i].name; i++) add_store(function->state[i]);
    add_store(TIMERS);
}

void wm_begin_state(const abi_owned_rows *values, size_t count) {
    for (size_t i = 0; i < count; i++) {
        wm_open_table(&stores[i].values, values[i].data);
        stores[i].owners = values[i].owners;
        stores[i].next_value = 0;
    }
}

void wm_begin_key(void) {
    for (store *s = stores; s < stores + store_count; s++) {
        s->change = UNTOUCHED;
        s->page.length = s->next_in_page = s->has_more_pages = 0;
    }
}

// Fails the key and gives NULL if there is no such variable.
static store *find(int variable, int kind, const char *action) {
    size_t place = variable == WM_TIMERS ? store_count - 1 : (size_t)variable;
    bool is_declared = variable == WM_TIMERS ? store_count > 0 : variable >= 0 && place + 1 < store_count;
    if (is_declared && (kind == ANY_KIND || kind == (int)stores[place].spec.kind)) return &stores[place];
    wm_fail("%s does not apply to variable %d; check the function's .kind and .state", action, variable);
    return NULL;
}

static abi_writes take(store *s) {
    abi_list operations = {s->operations.data, s->operations.length};
    s->operations.length = 0;
    return (abi_writes){s - stores, operations, wm_take_rows(&s->pending)};
}

abi_list wm_take_writes(void) {
    abi_writes *writes = wm_arena_alloc(&wm_outbox, store_count * sizeof *writes);
    size_t count = 0;
    for (store *s = stores; s < stores + store_count; s++) {
        if (s->operations.length > 0) writes[count++] = take(s);
    }
    return (abi_list){writes, count};
}

static void flush(store *s) {
    abi_writes writes = take(s);
    wm_flush((abi_owned_rows){0}, (abi_list){&writes, 1});
}

// Lets the host's next answer include what this key has written.
static void show_writes(store *s) {
    size_t count = s->operations.length;
    if (count > 0 && word_at(s->pending.owners.data, count - 1) == wm_item) flush(s);
}

static bool write_row(store *s, uint8_t operation, wm_row key, wm_row value) {
    if (!s) return false;
    size_t nulls = operation == PUT ? 0 : operation == REMOVE ? s->values.part_count : s->page.part_count;
    if (!wm_add_row(&s->pending, key, value, nulls)) return false;
    wm_buffer_add(&s->operations, &operation, 1);
    if (wm_is_full(&s->pending)) flush(s);
    return true;
}

static bool give(store *s, const column *rows, size_t index, wm_row *row) {
    wm_arena_reset(&s->read_memory);
    *row = wm_read_row(rows, index, &s->read_memory);
    return true;
}

bool wm_get(int variable, wm_row *value) {
    store *s = find(variable, WM_VALUE_STATE, "wm_get");
    if (!s || s->change == CLEARED) return false;
    if (s->change == WRITTEN) {
        wm_arena_reset(&s->read_memory);
        *value = wm_arena_row(&s->read_memory, s->written);
        return true;
    }
    for (; s->next_value < s->values.length; s->next_value++) {
        uint32_t owner = word_at(s->owners.items, s->next_value);
        if (owner >= wm_item) return owner == wm_item && give(s, &s->values, s->next_value, value);
    }
    return false;
}

void wm_set(int variable, wm_row value) {
    store *s = find(variable, WM_VALUE_STATE, "wm_set");
    if (!write_row(s, PUT, NO_VALUES, value)) return;
    wm_arena_reset(&s->written_memory);
    s->written = wm_arena_row(&s->written_memory, value);
    s->change = WRITTEN;
}

void wm_append(int variable, wm_row element) {
    write_row(find(variable, WM_LIST_STATE, "wm_append"), PUT, NO_VALUES, element);
}

bool wm_lookup(int variable, wm_row key, wm_row *value) {
    store *s = find(variable, WM_MAP_STATE, "wm_lookup");
    if (!s || !wm_add_row(&s->wanted, key, NO_VALUES, 0)) return false;
    show_writes(s);
    abi_table wanted = wm_take_rows(&s->wanted).data;
    abi_found found;
    wm_arena_reset(wm_inbox = &s->found_memory);
    host_lookup(wm_item, s - stores, wanted.rows, wanted.buffers.items, wanted.buffers.count, &found);
    wm_inbox = NULL;
    wm_arena_reset(&wm_outbox);
    if (!found.is_some) return false;
    wm_open_table(&s->values, found.table);
    return give(s, &s->values, 0, value);
}

void wm_put(int variable, wm_row key, wm_row value) {
    write_row(find(variable, WM_MAP_STATE, "wm_put"), PUT, key, value);
}

void wm_remove(int variable, wm_row key) {
    write_row(find(variable, WM_MAP_STATE, "wm_remove"), REMOVE, key, NO_VALUES);
}

void wm_scan(int variable) {
    store *s = find(variable, ANY_KIND, "wm_scan");
    if (s && s->spec.kind == WM_VALUE_STATE) s = find(variable, WM_LIST_STATE, "wm_scan");
    if (!s) return;
    show_writes(s);
    s->page.length = s->next_in_page = s->cursor.count = 0;
    s->has_more_pages = true;
}

bool wm_scan_next(int variable, wm_row *row) {
    store *s = find(variable, ANY_KIND, "wm_scan_next");
    while (s && s->next_in_page == s->page.length && s->has_more_pages) {
        // The cursor came with the page that is about to be overwritten.
        wm_text cursor = wm_arena_text(&wm_outbox, s->cursor.items, s->cursor.count);
        abi_page page;
        wm_arena_reset(wm_inbox = &s->page_memory);
        host_read(wm_item, s - stores, cursor.data, cursor.length, &page);
        wm_inbox = NULL;
        wm_arena_reset(&wm_outbox);
        wm_open_table(&s->page, page.rows);
        s->next_in_page = 0;
        s->cursor = page.next;
        s->has_more_pages = page.next.count > 0;
    }
    return s && s->next_in_page < s->page.length && give(s, &s->page, s->next_in_page++, row);
}

void wm_clear(int variable) {
    store *s = find(variable, ANY_KIND, "wm_clear");
    if (write_row(s, CLEAR, NO_VALUES, NO_VALUES)) s->change = CLEARED;
}

void wm_register_timer(int64_t expiry_ms) { wm_put(WM_TIMERS, WM_ROW(wm_int(expiry_ms)), NO_VALUES); }

void wm_delete_timer(int64_t expiry_ms) { wm_remove(WM_TIMERS, WM_ROW(wm_int(expiry_ms))); }
