// HTTP requests through the host.
#include "internal.h"

typedef struct {
    bool is_error;
    union {
        struct {
            uint16_t status;
            abi_list headers;
            wm_text body;
        } response;
        abi_failure failure;
    };
} abi_answer;

HOST("fetch")
void host_fetch(const char *method, size_t method_length, const char *url, size_t url_length, const wm_text *headers,
                size_t header_count, const char *body, size_t body_length, abi_answer *answer);

static arena memory;

static wm_text terminated(wm_text text) { return wm_arena_text(&memory, text.data, text.length); }

wm_response wm_fetch(wm_request request) {
    // All is copied first, since a request may be made of parts of the last response.
    wm_text method = wm_lower_text(request.method ? request.method : "GET"), url = wm_lower_text(request.url);
    wm_text body = wm_arena_text(&wm_outbox, request.body.data, request.body.length);
    wm_row given = wm_arena_row(&wm_outbox, request.headers);
    wm_text *headers = wm_arena_alloc(&wm_outbox, given.length * sizeof *headers);
    for (size_t i = 0; i < given.length; i++) headers[i] = wm_lower_text(wm_cstr(given.at[i]));

    abi_answer answer;
    wm_arena_reset(wm_inbox = &memory);
    host_fetch(method.data, method.length, url.data, url.length, headers, given.length / 2, body.data, body.length,
               &answer);
    wm_inbox = NULL;
    wm_arena_reset(&wm_outbox);
    if (answer.is_error) return (wm_response){terminated(answer.failure.message).data, answer.failure.retryable};

    size_t count = 2 * answer.response.headers.count;
    wm_value *received = wm_arena_alloc(&memory, count * sizeof *received);
    for (size_t i = 0; i < count; i++) {
        received[i] = (wm_value){WM_TEXT, .text = terminated(((const wm_text *)answer.response.headers.items)[i])};
    }
    int status = answer.response.status;
    bool may_pass = status == 408 || status == 429 || status >= 500;
    return (wm_response){NULL, may_pass, status, {received, count}, terminated(answer.response.body)};
}

bool wm_require_success(wm_response response) {
    if (response.status / 100 == 2) return true;
    const char *message = response.error;
    if (!message) message = wm_format("the server answered %d: %.200s", response.status, response.body.data).text.data;
    (response.retryable ? wm_retry : wm_fail)("%s", message);
    return false;
}
