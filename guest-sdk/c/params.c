// The query's params, from the JSON object that the host has checked against their types.
#include <stdlib.h>

#include "internal.h"

typedef struct {
    const char *name;
    wm_value value;
} param;

static arena memory;
static buffer params;

// Where the value ends: at the first comma, colon or closing brace that is not within it.
static const char *end_of_value(const char *at) {
    for (int depth = 0; *at && (depth > 0 || !strchr(",:}", *at)); at++) {
        if (*at == '"') {
            while (*++at != '"') at += *at == '\\';
        }
        depth += (*at == '{' || *at == '[') - (*at == '}' || *at == ']');
    }
    return at;
}

// The host writes other characters as they are, so a \u stands only for a control character.
static wm_text unquote(const char *at, const char *end) {
    static const char ESCAPES[] = "bfnrt", MEANINGS[] = "\b\f\n\r\t";
    char *text = wm_arena_alloc(&memory, end - at);
    size_t length = 0;
    for (at++; *at != '"'; at++) {
        char next = *at;
        if (next == '\\') {
            next = *++at;
            if (strchr(ESCAPES, next)) {
                next = MEANINGS[strchr(ESCAPES, next) - ESCAPES];
            } else if (next == 'u') {
                next = strtol((char[]){at[3], at[4], '\0'}, NULL, 16);
                at += 4;
            }
        }
        text[length++] = next;
    }
    text[length] = '\0';
    return (wm_text){text, length};
}

static const char *type_of(const wm_function *function, const char *name) {
    for (size_t i = 0; i < WM_MOST_PARAMS && function->params[i].name; i++) {
        if (strcmp(function->params[i].name, name) == 0) return function->params[i].type;
    }
    return "json";
}

static wm_value convert(const char *type, const char *at, const char *end) {
    if (*at == 'n') return wm_null();
    if (strcmp(type, "boolean") == 0) return wm_bool(*at == 't');
    if (strcmp(type, "integer") == 0) return wm_int(strtoll(at, NULL, 10));
    if (strcmp(type, "number") == 0) return wm_double(strtod(at, NULL));
    wm_text text = strcmp(type, "string") == 0 ? unquote(at, end) : wm_arena_text(&memory, at, end - at);
    return wm_bytes(text.data, text.length);
}

void wm_read_params(const wm_function *function, wm_text json) {
    const char *at = wm_arena_text(&memory, json.data, json.length).data;
    while ((at = strchr(at, '"'))) {
        const char *colon = end_of_value(at), *end = end_of_value(colon + 1);
        const char *name = unquote(at, colon).data;
        param given = {name, convert(type_of(function, name), colon + 1 + strspn(colon + 1, " "), end)};
        wm_buffer_add(&params, &given, sizeof given);
        at = end;
    }
}

wm_value wm_param(const char *name) {
    for (const param *p = (param *)params.data; p < (param *)(params.data + params.length); p++) {
        if (strcmp(p->name, name) == 0) return p->value;
    }
    return wm_null();
}
