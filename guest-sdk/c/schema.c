// Spark's DDL, as the host reads it, to columns.
#include <ctype.h>
#include <stdlib.h>
#include <strings.h>

#include "internal.h"

static const struct {
    const char *names[3];
    layout layout;
    size_t width;
} TYPES[] = {
    {{"BOOLEAN"}, BOOLEAN, 0},
    {{"TINYINT", "BYTE"}, INTEGER, 1},
    {{"SMALLINT", "SHORT"}, INTEGER, 2},
    {{"INT", "INTEGER"}, INTEGER, 4},
    {{"BIGINT", "LONG"}, INTEGER, 8},
    {{"FLOAT", "REAL"}, FLOATING, 4},
    {{"DOUBLE"}, FLOATING, 8},
    {{"DECIMAL", "DEC", "NUMERIC"}, DECIMAL, 16},
    {{"STRING", "VARCHAR", "CHAR"}, STRING, 0},
    {{"BINARY"}, BINARY, 0},
    {{"DATE"}, INTEGER, 4},
    {{"TIMESTAMP", "TIMESTAMP_LTZ"}, INTEGER, 8},
    {{"TIMESTAMP_NTZ"}, INTEGER, 8},
    {{"INTERVAL"}, INTEGER, 8},
    {{"ARRAY"}, ARRAY, 0},
    {{"MAP"}, MAP, 0},
    {{"STRUCT"}, STRUCT, 0},
};

// Holds the names, which last as long as the instance.
static arena names;

static void skip_spaces(const char **rest) {
    while (isspace((unsigned char)**rest)) ++*rest;
}

static bool eat(const char **rest, char symbol) {
    skip_spaces(rest);
    return **rest == symbol && ++*rest;
}

// The text up to the closing mark. A doubled mark stands for itself.
static const char *quoted(const char **rest, char mark) {
    char *text = wm_arena_alloc(&names, strlen(*rest) + 1), *end = text;
    while (**rest && (**rest != mark || *++*rest == mark)) *end++ = *(*rest)++;
    *end = '\0';
    return text;
}

static const char *word(const char **rest) {
    skip_spaces(rest);
    const char *start = *rest;
    while (isalnum((unsigned char)**rest) || **rest == '_' || **rest & 0x80) ++*rest;
    return wm_arena_text(&names, start, *rest - start).data;
}

// Passes what says nothing about the layout, such as NOT NULL, a comment or an interval's last unit.
static void skip_to_next_column(const char **rest) {
    while (**rest && **rest != ',' && **rest != '>') {
        char passed = *(*rest)++;
        if (passed == '\'' || passed == '"') quoted(rest, passed);
    }
}

static void parse_parts(const char **rest, column *parent);

static column parse_type(const char **rest, const char *name) {
    column c = {.name = name, .limit = 1};
    const char *given = word(rest);
    for (size_t i = 0; i < sizeof TYPES / sizeof *TYPES; i++) {
        for (size_t k = 0; k < 3 && TYPES[i].names[k]; k++) {
            if (strcasecmp(given, TYPES[i].names[k]) != 0) continue;
            c.type_name = TYPES[i].names[0];
            c.layout = TYPES[i].layout;
            c.width = TYPES[i].width;
        }
    }
    if (strcasecmp(given, "INTERVAL") == 0) {
        const char *unit = word(rest);
        if (strcasecmp(unit, "YEAR") == 0 || strcasecmp(unit, "MONTH") == 0) c.width = 4;
    }
    int precision = 10;
    if (eat(rest, '(')) {
        precision = atoi(*rest);
        *rest = strchr(*rest, ')') + 1;
    }
    while (c.layout == DECIMAL && precision-- > 0) c.limit *= 10;
    if (eat(rest, '<')) {
        parse_parts(rest, &c);
        eat(rest, '>');
    }
    skip_to_next_column(rest);
    return c;
}

static void parse_parts(const char **rest, column *parent) {
    size_t size = parent->part_count * sizeof(column);
    buffer parts = {(uint8_t *)parent->parts, size, size};
    skip_spaces(rest);
    for (bool more = **rest && **rest != '>'; more; more = eat(rest, ',')) {
        const char *name = parent->name;
        if (parent->layout == STRUCT) name = eat(rest, '`') ? quoted(rest, '`') : word(rest);
        eat(rest, ':');
        column part = parse_type(rest, name);
        wm_buffer_add(&parts, &part, sizeof part);
    }
    parent->parts = (column *)parts.data;
    parent->part_count = parts.length / sizeof(column);
}

static void add_columns(column *row, const char *ddl) {
    // A schema may also be written as one STRUCT.
    const char *inside = ddl;
    if (strcasecmp(word(&inside), "STRUCT") == 0 && eat(&inside, '<')) ddl = inside;
    parse_parts(&ddl, row);
}

column wm_parse_columns(const char *ddl, const char *more) {
    column row = {.layout = STRUCT};
    if (ddl) add_columns(&row, ddl);
    if (more) add_columns(&row, more);
    return row;
}
