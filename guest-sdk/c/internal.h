// What the SDK's files share.
#ifndef WASMILL_INTERNAL_H
#define WASMILL_INTERNAL_H

#include <stdarg.h>

#include "wasmill.h"

#define HOST(name) __attribute__((import_module("wasmill:abi/host@1.0.0"), import_name(name)))
#define EXPORT(name) __attribute__((export_name("wasmill:abi/functions@1.0.0#" name)))

// ---- The records of wit/wasmill.wit. C lays them out as the canonical ABI does.

typedef struct {
    const void *items;
    size_t count;
} abi_list;

typedef struct {
    uint32_t rows;
    abi_list buffers;
} abi_table;

typedef struct {
    abi_table data;
    abi_list owners;
} abi_owned_rows;

typedef struct {
    uint32_t variable;
    abi_list operations;
    abi_owned_rows rows;
} abi_writes;

typedef struct {
    wm_text message;
    bool retryable;
} abi_failure;

// ---- memory.c. Running out of memory traps, and the host says so.

// Many allocations that are freed together.
typedef struct {
    struct chunk *newest;
} arena;

typedef struct {
    uint8_t *data;
    size_t length, capacity;
} buffer;

// Where the host's allocations go, during a call to it or between calls from it.
extern arena *wm_inbox;
// What is being sent to the host, and what lasts as long as a handler.
extern arena wm_outbox, wm_scratch;

void *wm_arena_alloc(arena *memory, size_t size);
void wm_arena_reset(arena *memory);
wm_text wm_arena_text(arena *memory, const char *data, size_t length);
wm_text wm_arena_format(arena *memory, const char *format, va_list arguments);
wm_row wm_arena_row(arena *memory, wm_row row);
void wm_buffer_add(buffer *target, const void *data, size_t size);
size_t wm_utf8_prefix(wm_text text);
// A copy in the outbox that the host will take as a string. NULL is taken as empty.
wm_text wm_lower_text(const char *text);

// ---- schema.c

typedef enum { BOOLEAN, INTEGER, FLOATING, DECIMAL, STRING, BINARY, ARRAY, MAP, STRUCT } layout;

// A type, and Arrow buffers of it that are being read or being built. A row is a STRUCT.
typedef struct column {
    const char *name, *type_name;
    layout layout;
    size_t width;
    // A DECIMAL's values are smaller than this.
    __int128 limit;
    struct column *parts;
    size_t part_count;
    size_t length;
    buffer validity, offsets, values;
} column;

// The host has already found the DDL to be sound. `more` is NULL, or further columns.
column wm_parse_columns(const char *ddl, const char *more);

static inline bool has_offsets(const column *c) { return c->layout >= STRING && c->layout <= MAP; }
static inline bool has_values(const column *c) { return c->layout <= BINARY; }

static inline uint32_t word_at(const void *words, size_t i) {
    uint32_t word;
    memcpy(&word, (const uint8_t *)words + 4 * i, 4);
    return word;
}

// ---- columns.c

// Rows on their way to the host, each with the item that owns it.
typedef struct {
    column root;
    buffer owners;
} builder;

void wm_open_table(column *row, abi_table table);
wm_row wm_read_row(const column *row, size_t index, arena *memory);
// Adds `first`, `rest` and then `nulls` NULLs as one row of the item in hand, or fails that item.
bool wm_add_row(builder *rows, wm_row first, wm_row rest, size_t nulls);
bool wm_is_full(const builder *rows);
// Empties the builder. The buffers are its own, and so are good until the next row is added.
abi_owned_rows wm_take_rows(builder *rows);

// ---- params.c

void wm_read_params(const wm_function *function, wm_text json);

// ---- state.c

void wm_start_state(const wm_function *function);
void wm_begin_state(const abi_owned_rows *values, size_t count);
void wm_begin_key(void);
abi_list wm_take_writes(void);

// ---- call.c

// The row or the key in hand, counted from the start of the call.
extern uint32_t wm_item;

void wm_flush(abi_owned_rows output, abi_list writes);

#endif
