// Arenas, growing buffers and text.
#include <stdio.h>
#include <stdlib.h>

#include "internal.h"

enum { ALIGNMENT = 16, SMALLEST_CHUNK = 4096 };

struct chunk {
    struct chunk *older;
    size_t used, size;
    _Alignas(ALIGNMENT) uint8_t data[];
};

arena *wm_inbox;
arena wm_outbox, wm_scratch;

static void *resize(void *old, size_t size) {
    void *block = size <= PTRDIFF_MAX ? realloc(old, size) : NULL;
    if (!block) abort();
    return block;
}

void *wm_arena_alloc(arena *memory, size_t size) {
    if (size > PTRDIFF_MAX) abort();
    size = (size + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
    struct chunk *chunk = memory->newest;
    if (!chunk || size > chunk->size - chunk->used) {
        size_t doubled = chunk ? 2 * chunk->size : SMALLEST_CHUNK;
        size_t room = size > doubled ? size : doubled;
        chunk = resize(NULL, sizeof *chunk + room);
        *chunk = (struct chunk){memory->newest, 0, room};
        memory->newest = chunk;
    }
    chunk->used += size;
    return chunk->data + chunk->used - size;
}

// Keeps the newest chunk, which is the largest, so that a steady load allocates nothing.
void wm_arena_reset(arena *memory) {
    struct chunk *kept = memory->newest;
    if (!kept) return;
    kept->used = 0;
    while (kept->older) {
        struct chunk *freed = kept->older;
        kept->older = freed->older;
        free(freed);
    }
}

// Without an inbox the caller is the WASI adapter, which keeps what it gets.
__attribute__((export_name("cabi_realloc")))
void *wm_host_alloc(void *old, size_t old_size, size_t alignment, size_t size) {
    (void)alignment;
    void *block = wm_inbox ? wm_arena_alloc(wm_inbox, size) : resize(NULL, size + 1);
    return old ? memcpy(block, old, old_size < size ? old_size : size) : block;
}

wm_text wm_arena_text(arena *memory, const char *data, size_t length) {
    char *copy = wm_arena_alloc(memory, length + 1);
    memcpy(copy, data, length);
    copy[length] = '\0';
    return (wm_text){copy, length};
}

wm_text wm_arena_format(arena *memory, const char *format, va_list arguments) {
    char start[128];
    va_list again;
    va_copy(again, arguments);
    int length = vsnprintf(start, sizeof start, format, arguments);
    if (length < 0) abort();
    char *text = wm_arena_alloc(memory, length + 1);
    if ((size_t)length < sizeof start) {
        memcpy(text, start, length + 1);
    } else {
        vsnprintf(text, length + 1, format, again);
    }
    va_end(again);
    return (wm_text){text, length};
}

wm_row wm_arena_row(arena *memory, wm_row row) {
    wm_value *copy = wm_arena_alloc(memory, row.length * sizeof *copy);
    for (size_t i = 0; i < row.length; i++) {
        wm_value value = row.at[i];
        if (value.tag == WM_TEXT) value.text = wm_arena_text(memory, value.text.data, value.text.length);
        if (value.tag == WM_ITEMS) value.items = wm_arena_row(memory, value.items);
        copy[i] = value;
    }
    return (wm_row){copy, row.length};
}

void wm_buffer_add(buffer *target, const void *data, size_t size) {
    if (size > target->capacity - target->length) {
        target->capacity = 2 * target->capacity + size;
        target->data = resize(target->data, target->capacity);
    }
    memcpy(target->data + target->length, data, size);
    target->length += size;
}

// How many bytes, from the first, are sound UTF-8.
size_t wm_utf8_prefix(wm_text text) {
    static const uint32_t smallest[] = {0, 0x80, 0x800, 0x10000};
    const uint8_t *bytes = (const uint8_t *)text.data;
    for (size_t i = 0; i < text.length; i++) {
        if (bytes[i] < 0x80) continue;
        size_t more = bytes[i] >= 0xF0 ? 3 : bytes[i] >= 0xE0 ? 2 : 1;
        if (bytes[i] < 0xC0 || bytes[i] > 0xF4 || more >= text.length - i) return i;
        uint32_t code = bytes[i] & (0x3F >> more);
        for (size_t k = 1; k <= more; k++) {
            if (bytes[i + k] >> 6 != 2) return i;
            code = code << 6 | (bytes[i + k] & 0x3F);
        }
        if (code < smallest[more] || code > 0x10FFFF || (code >= 0xD800 && code <= 0xDFFF)) return i;
        i += more;
    }
    return text.length;
}

wm_text wm_lower_text(const char *text) {
    wm_text copy = wm_arena_text(&wm_outbox, text, text ? strlen(text) : 0);
    for (size_t i = 0; (i += wm_utf8_prefix((wm_text){copy.data + i, copy.length - i})) < copy.length;) {
        ((char *)copy.data)[i] = '?';
    }
    return copy;
}

void *wm_alloc(size_t size) { return wm_arena_alloc(&wm_scratch, size); }

wm_row wm_keep(wm_row row) { return wm_arena_row(&wm_scratch, row); }

wm_value wm_format(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    wm_text text = wm_arena_format(&wm_scratch, format, arguments);
    va_end(arguments);
    return wm_bytes(text.data, text.length);
}
