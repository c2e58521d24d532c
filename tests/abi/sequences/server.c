// The steps that take a server: its definitions, its observers and its transport.

#include <unistd.h>

#include "model.h"

static const struct {
  trunnion_kind kind;
  const char *key, *definition;
  trunnion_status (*add)(trunnion_server *, trunnion_str, trunnion_handler, void *, trunnion_finalizer,
                         trunnion_error **);
  trunnion_status (*remove)(trunnion_server *, trunnion_str, trunnion_error **);
} KINDS[] = {
  {TRUNNION_KIND_TOOL, "d%d", "{\"name\":\"%s\",\"inputSchema\":{\"type\":\"object\"}}",
   trunnion_server_add_tool, trunnion_server_remove_tool},
  {TRUNNION_KIND_RESOURCE, "d%d://{n}", "{\"uriTemplate\":\"%s\",\"name\":\"r\"}",
   trunnion_server_add_resource, trunnion_server_remove_resource},
  {TRUNNION_KIND_PROMPT, "d%d", "{\"name\":\"%s\",\"arguments\":[{\"name\":\"n\"}]}",
   trunnion_server_add_prompt, trunnion_server_remove_prompt},
  {TRUNNION_KIND_METHOD, "d%d/own", "{\"name\":\"%s\"}", trunnion_server_add_method,
   trunnion_server_remove_method},
};

#define KIND(slot) KINDS[((slot) - world.slots) / NAMES]
#define KEY(slot) FORMAT(KIND(slot).key, (slot)->name)
#define DEFINITION(slot) TEXT((slot)->is_task ? TASK_TOOL : FORMAT(KIND(slot).definition, KEY(slot)))
#define TASK_TOOL "{\"name\":\"d0\",\"task\":true,\"inputSchema\":{\"type\":\"object\"}}"

static struct ward *sink;

static struct slot *any_slot(void) { return &world.slots[roll(COUNT(world.slots))]; }

// There is an error, in words, exactly if there was a failure.
static trunnion_status explained(trunnion_status status, trunnion_error **error) {
  CHECK((status == TRUNNION_OK) == (trunnion_error_message(*error).len == 0));
  trunnion_error_free(*error);
  *error = NULL;
  return status;
}

void make_server(void) {
  world.has_workers = roll(2), world.is_cramped = !roll(3), sink = NULL;
  const char *options = FORMAT("{%s\"limits\":{\"drain\":0.02,\"request_timeout\":0,\"calls\":%d},"
                               "\"store\":{\"url\":\"memory:\"},\"tasks\":{\"poll_interval\":0.01}}",
                               world.has_workers ? FORMAT("\"workers\":%d,", WORKERS) : "",
                               world.is_cramped ? 3 : MAX_STEPS);
  STEP("make a server with %s", options);
  OK(trunnion_server_new(TEXT(options), &world.server, NULL));
  for (unsigned i = 0; i < COUNT(world.slots); i++)
    world.slots[i] = (struct slot){.kind = KINDS[i / NAMES].kind, .name = i % NAMES};
  world.slots[0].is_task = roll(2);
  for (unsigned i = 0; i < 2 * COUNT(world.slots); i++) define();
}

static struct ward *lasting[MAX_STEPS];
static int lasting_count;

// If one of the server's users is left, freeing that ends all that the server was given.
void before_letting_go(void) {
  int users = world.server != NULL;
  for (int i = 0; i < CLIENTS; i++) users += world.callers[i].client && !world.callers[i].is_remote;
  if (users > 1) return;
  for (unsigned i = 0; i < COUNT(world.slots); i++)
    if (world.slots[i].ward) world.slots[i].ward->is_released = true;
  while (lasting_count) lasting[--lasting_count]->is_released = true;
}

static void cut_off_remote_callers(void) {
  for (int i = 0; i < CLIENTS; i++) world.callers[i].is_cut_off = world.callers[i].is_remote;
}

void free_server(void) {
  if (!world.server) return;
  STEP("free the server");
  join_background();
  cut_off_remote_callers();
  before_letting_go();
  trunnion_server_free(world.server);
  world.server = NULL;
}

static trunnion_status show(trunnion_call *call, void *ward) {
  begin_use(ward);
  trunnion_status status = trunnion_call_complete_json(call, S("true"));
  CHECK(status == TRUNNION_OK || (status == TRUNNION_LATE && trunnion_call_is_cancelled(call)));
  ((struct ward *)ward)->uses--;
  return status;
}

void define(void) {
  struct slot *slot = any_slot();
  unsigned way = roll(4);
  bool replaces = way % 2, is_refused = slot->ward && !replaces;
  STEP("%s %s of kind %d%s", replaces ? "replace" : "add", KEY(slot), slot->kind,
       way > 1 ? ", with a test" : "");
  struct ward *ward = new_ward(is_refused);
  if (slot->ward && replaces) slot->ward->is_released = true;
  trunnion_server *server = world.server;
  trunnion_str definition = DEFINITION(slot);
  trunnion_error *error = NULL;
  trunnion_status status =
    way == 0 ? KIND(slot).add(server, definition, handle, ward, finalize_dispatched, &error)
             : trunnion_server_define(server, slot->kind, definition, handle, way == 1 ? NULL : show,
                                      replaces ? TRUNNION_DEFINE_REPLACE : 0, ward, finalize_dispatched, &error);
  GIVES(is_refused ? TRUNNION_INVALID_DEFINITION : TRUNNION_OK, explained(status, &error));
  CHECK(ward->finalized == is_refused);
  if (!is_refused) slot->ward = ward;
}

// Whatever is defined under the name stays.
void define_badly(void) {
  struct slot *slot = any_slot();
  unsigned flaw = roll(6);
  STEP("replace %s of kind %d, with flaw %u", KEY(slot), slot->kind, flaw);
  trunnion_str definitions[] = {BAD_UTF8, S("{\"name\":"), J({"name": "d0", "unheard": 1}), DEFINITION(slot)};
  struct ward *ward = new_ward(true);
  trunnion_error *error = NULL;
  trunnion_status status = trunnion_server_define(
    flaw == 3 ? NULL : world.server, flaw == 4 ? 99 : slot->kind, definitions[flaw < 3 ? flaw : 3],
    flaw == 5 ? NULL : handle, NULL, TRUNNION_DEFINE_REPLACE, ward, finalize_ward, &error);
  GIVES(flaw == 1 || flaw == 2 ? TRUNNION_INVALID_DEFINITION : TRUNNION_INVALID_ARGUMENT,
        explained(status, &error));
  CHECK(ward->finalized == 1);
}

void remove_definition(void) {
  struct slot *slot = any_slot();
  STEP("remove %s of kind %d", KEY(slot), slot->kind);
  if (slot->ward) slot->ward->is_released = true;
  trunnion_error *error = NULL;
  INVALID(explained(KIND(slot).remove(world.server, BAD_UTF8, &error), &error));
  trunnion_status status = KIND(slot).remove(world.server, TEXT(KEY(slot)), &error);
  GIVES(slot->ward ? TRUNNION_OK : TRUNNION_NOT_FOUND, explained(status, &error));
  slot->ward = NULL, slot->removals++;
}

static trunnion_status admit(trunnion_call *call, void *ward) {
  begin_use(ward);
  CHECK(trunnion_call_name(call).len > 0);
  ((struct ward *)ward)->uses--;
  return TRUNNION_OK;
}

static void audit(trunnion_str event, void *ward) {
  begin_use(ward);
  CHECK(!is_own_thread && event.ptr[0] == '{' && event.ptr[event.len] == 0);
  ((struct ward *)ward)->uses--;
}

void observe(void) {
  struct ward *ward = lasting[lasting_count++] = new_ward(false);
  if (roll(2)) {
    STEP("add a hook");
    OK(trunnion_server_add_hook(world.server, admit, ward, finalize_dispatched, NULL));
  } else {
    STEP("set the audit sink");
    if (sink) sink->is_released = true;
    OK(trunnion_server_set_audit_sink(world.server, audit, ward, finalize_ward, NULL));
    sink = ward;
  }
  trunnion_string *calls;
  OK(trunnion_server_calls(world.server, &calls));
  CHECK(trunnion_string_view(calls).ptr[0] == '[');
  trunnion_string_free(calls);
  OK(trunnion_server_notify_resource_updated(world.server, S("d0://1")));
}

// A loopback address of this process alone, so that a client that was cut off finds no other server at its
// port.
const char *own_address(void) {
  static char address[512];
  return format(address, "127.%d.%d.%d", 64 + (getpid() >> 16), getpid() >> 8 & 255, getpid() & 255);
}

void start(void) {
  STEP("start");
  INVALID(trunnion_server_start(world.server, BAD_UTF8, NULL));
  trunnion_status status = trunnion_server_start(world.server, TEXT(FORMAT("%s:0", own_address())), NULL);
  if (world.state == STOPPING && status == TRUNNION_BUSY) return;
  GIVES(world.state == SERVING ? TRUNNION_BUSY : TRUNNION_OK, status);
  CHECK(trunnion_server_port(world.server) != 0);
  world.state = SERVING;
}

void stop(void) {
  STEP("stop");
  cut_off_remote_callers();
  trunnion_server_stop(world.server);
  if (world.state == SERVING) world.state = STOPPING;
}

void dispatch(void) {
  STEP("dispatch");
  trunnion_status status = trunnion_server_dispatch(world.server, roll(2));
  if (world.state == STOPPING && status == TRUNNION_STOPPED) world.state = STOPPED;
  GIVES(world.state == STOPPED ? TRUNNION_STOPPED : TRUNNION_OK, status);
  if (world.state == STOPPED) CHECK(trunnion_server_port(world.server) == 0);
}

static void *dispatch_a_while(void *server) {
  for (int i = 0; i < 4; i++) {
    trunnion_status status = trunnion_server_dispatch(server, 1);
    CHECK(status == TRUNNION_OK || status == TRUNNION_STOPPED);
  }
  return NULL;
}

void dispatch_elsewhere(void) {
  STEP("dispatch on another thread");
  in_background(dispatch_a_while, world.server);
}
