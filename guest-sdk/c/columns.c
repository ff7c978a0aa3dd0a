// Arrow buffers to values and back.
#include "internal.h"

enum { PAGE_BYTES = 1 << 20, ROWS_BETWEEN_CHECKS = 64 };

static bool bit_at(buffer bits, size_t i) { return bits.data[i / 8] >> i % 8 & 1; }

// A builder has no offsets until it has a value.
static size_t offset_at(const column *c, size_t i) { return i == 0 ? 0 : word_at(c->offsets.data, i); }

static buffer next_buffer(const abi_list **buffers) {
    const abi_list *list = (*buffers)++;
    return (buffer){(uint8_t *)list->items, list->count, 0};
}

static void open_parts(column *parent, const abi_list **buffers) {
    for (column *c = parent->parts; c < parent->parts + parent->part_count; c++) {
        c->validity = next_buffer(buffers);
        if (has_offsets(c)) c->offsets = next_buffer(buffers);
        if (has_values(c)) c->values = next_buffer(buffers);
        open_parts(c, buffers);
    }
}

void wm_open_table(column *row, abi_table table) {
    const abi_list *buffers = table.buffers.items;
    row->length = table.rows;
    if (table.rows > 0) open_parts(row, &buffers);
}

static int64_t sign_extend(uint64_t bits, size_t width) {
    size_t unused = 64 - 8 * width;
    return (int64_t)(bits << unused) >> unused;
}

// The items from `start` to `end`: for each, a value of every part.
static wm_row read_items(const column *parent, size_t start, size_t end, arena *memory);

static wm_value read_value(const column *c, size_t i, arena *memory) {
    wm_value value = wm_null();
    if (c->validity.length > 0 && !bit_at(c->validity, i)) return value;
    memcpy(&value.decimal, c->values.data + i * c->width, c->width);
    float narrow;
    switch (c->layout) {
    case BOOLEAN:
        return wm_bool(bit_at(c->values, i));
    case INTEGER:
        return wm_int(sign_extend(value.integer, c->width));
    case FLOATING:
        memcpy(&narrow, &value.decimal, sizeof narrow);
        return wm_double(c->width == sizeof narrow ? narrow : value.number);
    case DECIMAL:
        return wm_decimal(value.decimal);
    case STRING:
    case BINARY: {
        size_t start = offset_at(c, i), length = offset_at(c, i + 1) - start;
        return wm_bytes(wm_arena_text(memory, (char *)c->values.data + start, length).data, length);
    }
    case ARRAY:
    case MAP:
        return wm_items(read_items(c, offset_at(c, i), offset_at(c, i + 1), memory));
    case STRUCT:
        break;
    }
    return wm_items(wm_read_row(c, i, memory));
}

static wm_row read_items(const column *parent, size_t start, size_t end, arena *memory) {
    size_t width = parent->part_count, count = (end - start) * width;
    wm_value *items = wm_arena_alloc(memory, count * sizeof *items);
    for (size_t i = 0; i < count; i++) items[i] = read_value(&parent->parts[i % width], start + i / width, memory);
    return (wm_row){items, count};
}

wm_row wm_read_row(const column *row, size_t index, arena *memory) {
    return read_items(row, index, index + 1, memory);
}

static void add_bit(buffer *bits, size_t i, bool is_set) {
    if (i / 8 == bits->length) wm_buffer_add(bits, "", 1);
    bits->data[i / 8] = (bits->data[i / 8] & ~(1 << i % 8)) | is_set << i % 8;
}

// NULL if the value, which is not NULL, fits the column.
static const char *misfit(const column *c, wm_value value) {
    static const wm_tag TAGS[] = {WM_BOOL, WM_INT,   WM_DOUBLE, WM_DECIMAL, WM_TEXT,
                                  WM_TEXT, WM_ITEMS, WM_ITEMS,  WM_ITEMS};
    static const char *const NAMES[] = {"NULL",      "a boolean", "an integer", "a double",
                                        "a decimal", "text",      "items"};
    if (value.tag != TAGS[c->layout]) return value.tag <= WM_ITEMS ? NAMES[value.tag] : "a value without a tag";
    switch (c->layout) {
    case INTEGER:
        return sign_extend(value.integer, c->width) == value.integer ? NULL : wm_format("%lld", value.integer).text.data;
    case DECIMAL:
        return -c->limit < value.decimal && value.decimal < c->limit ? NULL : "so many digits";
    case STRING:
        return wm_utf8_prefix(value.text) == value.text.length ? NULL : "text that is not UTF-8";
    case MAP:
        return value.items.length % 2 == 0 ? NULL : "a key without a value";
    case STRUCT:
        return value.items.length == c->part_count ? NULL : "that number of fields";
    default:
        return NULL;
    }
}

static bool add_value(column *c, wm_value value) {
    bool is_null = wm_is_null(value);
    const char *unfit = is_null ? NULL : misfit(c, value);
    if (unfit) {
        wm_fail("`%s` is %s and cannot hold %s", c->name, c->type_name, unfit);
        return false;
    }
    if (is_null) value = wm_null();
    add_bit(&c->validity, c->length, !is_null);
    if (c->layout == BOOLEAN) {
        add_bit(&c->values, c->length, value.boolean);
    } else if (c->layout == FLOATING && c->width == sizeof(float)) {
        wm_buffer_add(&c->values, &(float){value.number}, sizeof(float));
    } else if (c->width > 0) {
        wm_buffer_add(&c->values, &value.decimal, c->width);
    } else if (has_values(c)) {
        wm_buffer_add(&c->values, value.text.data, value.text.length);
    } else {
        size_t count = c->layout == STRUCT ? c->part_count : value.items.length;
        for (size_t i = 0; i < count; i++) {
            if (!add_value(&c->parts[i % c->part_count], is_null ? value : value.items.at[i])) return false;
        }
    }
    if (has_offsets(c)) {
        if (c->offsets.length == 0) wm_buffer_add(&c->offsets, &(uint32_t){0}, 4);
        wm_buffer_add(&c->offsets, has_values(c) ? &c->values.length : &c->parts[0].length, 4);
    }
    c->length++;
    return true;
}

static void shorten(buffer *bytes, size_t length) {
    if (length < bytes->length) bytes->length = length;
}

static void truncate_column(column *c, size_t length) {
    size_t inner = has_offsets(c) ? offset_at(c, length) : length;
    c->length = length;
    shorten(&c->validity, (length + 7) / 8);
    shorten(&c->offsets, 4 * (length + 1));
    shorten(&c->values, c->layout == BOOLEAN ? (length + 7) / 8 : has_offsets(c) ? inner : length * c->width);
    for (size_t i = 0; i < c->part_count; i++) truncate_column(&c->parts[i], inner);
}

bool wm_add_row(builder *rows, wm_row first, wm_row rest, size_t nulls) {
    column *root = &rows->root;
    size_t given = first.length + rest.length;
    if (given + nulls != root->part_count) {
        wm_fail("a row needs %zu values and has %zu", root->part_count - nulls, given);
        return false;
    }
    for (size_t i = 0; i < root->part_count; i++) {
        wm_value value = i < first.length ? first.at[i] : i < given ? rest.at[i - first.length] : wm_null();
        if (!add_value(&root->parts[i], value)) {
            truncate_column(root, root->length);
            return false;
        }
    }
    root->length++;
    wm_buffer_add(&rows->owners, &wm_item, sizeof wm_item);
    return true;
}

static size_t size_of(const column *c) {
    size_t size = c->offsets.length + c->values.length;
    for (size_t i = 0; i < c->part_count; i++) size += size_of(&c->parts[i]);
    return size;
}

bool wm_is_full(const builder *rows) {
    return rows->root.length % ROWS_BETWEEN_CHECKS == 0 && size_of(&rows->root) >= PAGE_BYTES;
}

// With no place to put them, this only counts the buffers.
static size_t list_buffers(const column *parent, abi_list *lists, size_t count) {
    for (const column *c = parent->parts; c < parent->parts + parent->part_count; c++) {
        static const uint32_t first_offset = 0;
        abi_list offsets = c->length > 0 ? (abi_list){c->offsets.data, c->offsets.length} : (abi_list){&first_offset, 4};
        abi_list own[] = {{c->validity.data, c->validity.length}, offsets, {c->values.data, c->values.length}};
        bool is_used[] = {true, has_offsets(c), has_values(c)};
        for (size_t i = 0; i < 3; i++) {
            if (is_used[i] && lists) lists[count] = own[i];
            count += is_used[i];
        }
        count = list_buffers(c, lists, count);
    }
    return count;
}

abi_owned_rows wm_take_rows(builder *rows) {
    abi_list *lists = wm_arena_alloc(&wm_outbox, list_buffers(&rows->root, NULL, 0) * sizeof *lists);
    abi_table table = {rows->root.length, {lists, list_buffers(&rows->root, lists, 0)}};
    abi_owned_rows taken = {table, {rows->owners.data, rows->owners.length}};
    truncate_column(&rows->root, 0);
    rows->owners.length = 0;
    return taken;
}
