// Stands between the random sequences and the library, and breaks the promise that SABOTAGE names.

#include <stdlib.h>
#include <string.h>
#include <trunnion.h>

#define WRAP(type, name, ...) \
  type __real_trunnion_##name(__VA_ARGS__); \
  type __wrap_trunnion_##name(__VA_ARGS__)

static bool breaks(const char *promise) { return !strcmp(getenv("SABOTAGE"), promise); }

WRAP(trunnion_status, server_define, trunnion_server *server, trunnion_kind kind, trunnion_str definition,
     trunnion_handler handler, trunnion_handler visible, uint32_t flags, void *data, trunnion_finalizer finalizer,
     trunnion_error **error) {
  trunnion_status status =
    __real_trunnion_server_define(server, kind, definition, handler, visible, flags, data, finalizer, error);
  if (breaks(status ? "finalizes twice" : "finalizes early")) finalizer(data);
  return status;
}

WRAP(trunnion_status, call_on_cancel, trunnion_call *call, trunnion_cancel_callback callback, void *data,
     trunnion_finalizer finalizer) {
  if (callback && breaks("never finalizes")) finalizer = NULL;
  return __real_trunnion_call_on_cancel(call, callback, data, finalizer);
}

WRAP(trunnion_status, call_complete_text, trunnion_call *call, trunnion_str text) {
  if (breaks("loses an answer") && text.len > 2)
    return __real_trunnion_call_complete_text(call, TRUNNION_STR("x"));
  trunnion_status status = __real_trunnion_call_complete_text(call, text);
  return status == TRUNNION_LATE && breaks("takes a late answer") ? TRUNNION_OK : status;
}

WRAP(trunnion_status, server_dispatch, trunnion_server *server, int32_t timeout_ms) {
  return breaks("panics") ? TRUNNION_PANIC : __real_trunnion_server_dispatch(server, timeout_ms);
}
