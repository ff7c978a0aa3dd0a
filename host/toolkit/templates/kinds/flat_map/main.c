#include "wasmill.h"

static void words(wm_row payment) {
    const char *rest = wm_cstr(payment.at[0]);
    while (*(rest += strspn(rest, " "))) {
        size_t length = strcspn(rest, " ");
        wm_emit(WM_ROW(wm_bytes(rest, length)));
        rest += length;
    }
}

WM_FUNCTION(words, .kind = WM_FLAT_MAP, .doc = "A row for each word of the note.",
            .input = "note STRING", .output = "word STRING", .on_row = words)
