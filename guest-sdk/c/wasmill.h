// Functions for wasmill, in C. This is the only header that a project includes.
//
//     static void on_row(wm_row row) {
//         wm_emit(WM_ROW(wm_format("%s!", wm_cstr(row.at[0]))));
//     }
//
//     WM_FUNCTION(shout, .kind = WM_SCALAR, .input = "text STRING", .output = "loud STRING",
//                 .on_row = on_row)
//
// A handler frees nothing that it is given, and the SDK copies all that it is handed. Standard
// output and standard error go to the function's log.
#ifndef WASMILL_H
#define WASMILL_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#define WM_PRINTF(place) __attribute__((format(printf, place, place + 1)))

// ---- Values

typedef struct wm_value wm_value;

// Values in the order of their columns.
typedef struct {
    const wm_value *at;
    size_t length;
} wm_row;

// Those that the SDK gives are followed by a NUL, which `length` does not count.
typedef struct {
    const char *data;
    size_t length;
} wm_text;

// Says which member of a value is in use.
typedef enum { WM_NULL, WM_BOOL, WM_INT, WM_DOUBLE, WM_DECIMAL, WM_TEXT, WM_ITEMS } wm_tag;

// In a NULL, every member is zero.
struct wm_value {
    wm_tag tag;
    union {
        bool boolean;
        // Any integer. Also a DATE in days and a TIMESTAMP in microseconds, since 1970, and an
        // interval in microseconds or months.
        int64_t integer;
        // FLOAT and DOUBLE.
        double number;
        // The number times 10 to the power of its scale.
        __int128 decimal;
        // STRING, as UTF-8, and BINARY.
        wm_text text;
        // An ARRAY's elements, a STRUCT's fields, or a MAP's keys and values in turn.
        wm_row items;
    };
};

// A row of the values given. It lasts until the end of the enclosing block.
#define WM_ROW(...) \
    ((wm_row){(const wm_value[]){__VA_ARGS__}, sizeof((wm_value[]){__VA_ARGS__}) / sizeof(wm_value)})

static inline wm_value wm_null(void) { return (wm_value){WM_NULL, .decimal = 0}; }
static inline wm_value wm_bool(bool value) { return (wm_value){WM_BOOL, .boolean = value}; }
static inline wm_value wm_int(int64_t value) { return (wm_value){WM_INT, .integer = value}; }
static inline wm_value wm_double(double value) { return (wm_value){WM_DOUBLE, .number = value}; }
static inline wm_value wm_decimal(__int128 value) { return (wm_value){WM_DECIMAL, .decimal = value}; }
static inline wm_value wm_items(wm_row items) { return (wm_value){WM_ITEMS, .items = items}; }

static inline wm_value wm_bytes(const char *data, size_t length) {
    return (wm_value){WM_TEXT, .text = {data, length}};
}

static inline wm_value wm_string(const char *text) {
    return text ? wm_bytes(text, strlen(text)) : wm_null();
}

static inline bool wm_is_null(wm_value value) { return value.tag == WM_NULL; }

// The text of a value that the SDK gave, or "" for NULL.
static inline const char *wm_cstr(wm_value value) {
    return value.tag == WM_TEXT ? value.text.data : "";
}

// What these three return lasts until the handler does.
void *wm_alloc(size_t size);
wm_value wm_format(const char *format, ...) WM_PRINTF(1);
wm_row wm_keep(wm_row row);

// ---- Declaring a function

typedef enum { WM_SCALAR, WM_MAP, WM_FLAT_MAP, WM_FOREACH, WM_FOREACH_BATCH, WM_STATEFUL } wm_kind;
typedef enum { WM_VALUE_STATE, WM_LIST_STATE, WM_MAP_STATE } wm_state_kind;

enum { WM_MOST_PARAMS = 32, WM_MOST_VARIABLES = 32 };

typedef struct {
    const char *name;
    // "string", "integer", "number", "boolean", or "json" for any value as its JSON text.
    const char *type;
    bool required;
} wm_param_spec;

// Columns, here and below, are Spark DDL such as "id BIGINT, tags ARRAY<STRING>".
typedef struct {
    // State is kept across upgrades by this name.
    const char *name;
    wm_state_kind kind;
    const char *value;
    // Only for a map.
    const char *key;
    // How long state lives after its last write. 0 means for ever.
    uint64_t ttl_ms;
    // An integer param that replaces `ttl_ms` if it is given.
    const char *ttl_param;
} wm_state_spec;

typedef struct {
    const char *name, *doc;
    wm_kind kind;
    // A sink without `input` gets every column. `initial` is what `on_initial` reads.
    const char *input, *output, *initial;
    wm_param_spec params[WM_MOST_PARAMS];
    // A variable is known by its place here.
    wm_state_spec state[WM_MOST_VARIABLES];

    // For any kind: reads the params once. `wm_fail` refuses the query.
    void (*on_configure)(void);
    // For WM_SCALAR, WM_MAP, WM_FLAT_MAP and WM_FOREACH. A scalar that emits nothing gives NULL.
    void (*on_row)(wm_row row);
    // For WM_FOREACH_BATCH, perhaps several times in a batch. The rows come from `wm_next_row`.
    void (*on_batch)(void);
    // For a sink, around a partition's rows in each batch. False skips those rows. `error` is NULL
    // unless the batch failed.
    bool (*on_open)(void);
    void (*on_close)(const char *error);
    // For WM_STATEFUL, once for each key that has rows in a batch. They come from `wm_next_row`.
    void (*on_rows)(wm_row key);
    void (*on_timer)(wm_row key, int64_t expiry_ms);
    void (*on_initial)(wm_row key, wm_row row);
} wm_function;

void wm_declare(const wm_function *function);

// Adds a function to the module. The arguments after the name initialise its `wm_function`.
#define WM_FUNCTION(function_name, ...)                                            \
    __attribute__((constructor)) static void wm_declare_##function_name(void) {    \
        static const wm_function function = {.name = #function_name, __VA_ARGS__}; \
        wm_declare(&function);                                                     \
    }

// ---- Within a handler

typedef struct {
    // The same across restarts.
    const char *query_id;
    uint32_t partition;
    uint64_t batch_id;
    // Processing time. A batch that is run again has the same time.
    int64_t time_ms;
    bool has_watermark;
    int64_t watermark_ms;
} wm_context;

const wm_context *wm_current(void);

// NULL if the query does not give it.
wm_value wm_param(const char *name);

// The name of an input column, which a sink that gets every column cannot otherwise know.
const char *wm_column_name(size_t column);

// The row lasts until the next call of this.
bool wm_next_row(wm_row *row);

void wm_emit(wm_row row);

// Fails the row or the key in hand, and drops all that it emits and writes. The handler should then
// return. The SDK does this itself when a value does not fit its column.
void wm_fail(const char *format, ...) WM_PRINTF(1);

// For a failure that may pass: the host backs off and sends the row or the key again.
void wm_retry(const char *format, ...) WM_PRINTF(1);

typedef enum { WM_DEBUG, WM_INFO, WM_WARN, WM_ERROR } wm_level;

void wm_log(wm_level level, const char *format, ...) WM_PRINTF(2);

// ---- State, which is that of the key in hand
//
// A row that is read lasts until that variable is next read. `wm_keep` makes it last longer.

// Stands for a variable in `wm_scan` and `wm_clear`. Its rows are expiries, earliest first.
enum { WM_TIMERS = -1 };

bool wm_get(int variable, wm_row *value);
void wm_set(int variable, wm_row value);

// Does not read the list.
void wm_append(int variable, wm_row element);

bool wm_lookup(int variable, wm_row key, wm_row *value);
void wm_put(int variable, wm_row key, wm_row value);
void wm_remove(int variable, wm_row key);

// Starts going through a list's elements, or a map's entries, each its key and then its value.
void wm_scan(int variable);
bool wm_scan_next(int variable, wm_row *row);

void wm_clear(int variable);

// In milliseconds since 1970, on the clock that the step's `timeMode` names.
void wm_register_timer(int64_t expiry_ms);
void wm_delete_timer(int64_t expiry_ms);

// ---- HTTP, to the origins that the operator has granted with --allow-http

typedef struct {
    // GET if it is NULL.
    const char *method;
    const char *url;
    // Names and values in turn.
    wm_row headers;
    wm_text body;
} wm_request;

typedef struct {
    // NULL unless there was no answer: the origin was refused, or the connection was lost.
    const char *error;
    bool retryable;
    int status;
    // Names, in lower case, and values in turn.
    wm_row headers;
    wm_text body;
} wm_response;

// The response lasts until the next request.
wm_response wm_fetch(wm_request request);

// True for a 2xx status. Otherwise it calls `wm_retry` for a lost connection, 408, 429 and 5xx, and
// `wm_fail` for the rest.
bool wm_require_success(wm_response response);

#endif
