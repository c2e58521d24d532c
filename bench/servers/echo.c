// `echo`, as the README teaches it: (--stdio | --http PORT) [--tools N] [--workload NAME].

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <trunnion.h>
#define S TRUNNION_STR
#define JSON(...) #__VA_ARGS__
#define PRINTED(text) (int)(text).len, (text).ptr
#define TRY(step) do { trunnion_status status = (step); if (status) return status; } while (0)

enum { REPORTS = 100, RESULT_BYTES = 1024 };

static trunnion_status echo(trunnion_call *call, void *data) {
  (void)data;
  trunnion_str text;
  trunnion_status s = trunnion_call_arg_string(call, S("/text"), &text);
  return s ? s : trunnion_call_complete_text(call, text);
}

static trunnion_status add_echo(trunnion_server *server, const char *name, trunnion_error **error) {
  char tool[256];
  snprintf(tool, sizeof tool,
           "{\"name\":\"%s\",\"description\":\"Returns the text.\",\"inputSchema\":{\"type\":\"object\","
           "\"properties\":{\"text\":{\"type\":\"string\"}},\"required\":[\"text\"]}}", name);
  return trunnion_server_add_tool(server, trunnion_str_from(tool), echo, NULL, NULL, error);
}

static trunnion_status count(trunnion_call *call, void *data) {
  for (int done = 1; done <= REPORTS; done++) trunnion_call_report_progress(call, done, REPORTS, S(""));
  return echo(call, data);
}

static trunnion_status greet(trunnion_call *call, void *data) {
  (void)data;
  static const char question[] = JSON({"method": "elicitation/create", "params": {"message": "What is your name?",
    "requestedSchema": {"type": "object", "properties": {"name": {"type": "string"}}, "required": ["name"]}}});
  trunnion_str text, answer, name;
  TRY(trunnion_call_ask(call, S("who"), trunnion_str_from(question), &answer));
  TRY(trunnion_call_arg_string(call, S("/text"), &text));
  TRY(trunnion_call_read_string(call, answer, S("/content/name"), &name));
  char greeting[RESULT_BYTES];
  snprintf(greeting, sizeof greeting, "%.*s %.*s", PRINTED(text), PRINTED(name));
  return trunnion_call_complete_text(call, trunnion_str_from(greeting));
}

// The pointer to a member of a shipment.
#define IN_SHIPMENT(format, ...) \
  ((trunnion_str){pointer, snprintf(pointer, sizeof pointer, "/order/shipments/%zu" format, __VA_ARGS__)})

static trunnion_status add_lines(trunnion_call *call, size_t shipment, int64_t *units, int64_t *cents) {
  char pointer[96];
  size_t lines;
  TRY(trunnion_call_arg_len(call, IN_SHIPMENT("/lines", shipment), &lines));
  for (size_t n = 0; n < lines; n++) {
    int64_t quantity, price;
    TRY(trunnion_call_arg_int(call, IN_SHIPMENT("/lines/%zu/quantity", shipment, n), &quantity));
    TRY(trunnion_call_arg_int(call, IN_SHIPMENT("/lines/%zu/price/cents", shipment, n), &price));
    *units += quantity;
    *cents += quantity * price;
  }
  return TRUNNION_OK;
}

static trunnion_status invoice(trunnion_call *call, void *data) {
  (void)data;
  trunnion_str reference, city;
  size_t shipments;
  TRY(trunnion_call_arg_json(call, S("/order/reference"), &reference));
  TRY(trunnion_call_arg_len(call, S("/order/shipments"), &shipments));
  char json[RESULT_BYTES], pointer[96];
  size_t used = snprintf(json, sizeof json, "{\"reference\":%.*s,\"shipments\":[", PRINTED(reference));
  int64_t total = 0;
  for (size_t n = 0; n < shipments && used < sizeof json; n++) {
    int64_t units = 0, cents = 0;
    TRY(add_lines(call, n, &units, &cents));
    TRY(trunnion_call_arg_json(call, IN_SHIPMENT("/address/city", n), &city));
    used += snprintf(json + used, sizeof json - used, "%s{\"city\":%.*s,\"units\":%" PRId64 ",\"cents\":%" PRId64 "}",
                     n ? "," : "", PRINTED(city), units, cents);
    total += cents;
  }
  if (used < sizeof json) used += snprintf(json + used, sizeof json - used, "],\"cents\":%" PRId64 "}", total);
  return used < sizeof json ? trunnion_call_complete_json(call, trunnion_str_from(json)) : TRUNNION_OUT_OF_RANGE;
}

#define TAKES_TEXT JSON("inputSchema": {"type": "object", "properties": {"text": {"type": "string"}}, "required": ["text"]})

static const struct {
  const char *name, *tool;
  trunnion_handler handler;
} workloads[] = {
  {"progress", "{\"name\":\"count\"," TAKES_TEXT "}", count},
  {"question", "{\"name\":\"greet\"," TAKES_TEXT "}", greet},
  {"nested", JSON({
    "name": "invoice",
    "inputSchema": {"type": "object", "required": ["order"], "properties": {
      "order": {"type": "object", "required": ["reference", "customer", "shipments"], "properties": {
        "reference": {"type": "string"},
        "customer": {"type": "object", "required": ["name", "email"], "properties": {
          "name": {"type": "string"}, "email": {"type": "string"}}},
        "shipments": {"type": "array", "items": {"type": "object", "required": ["address", "express", "lines"], "properties": {
          "address": {"type": "object", "required": ["street", "city"], "properties": {
            "street": {"type": "string"}, "city": {"type": "string"}}},
          "express": {"type": "boolean"},
          "lines": {"type": "array", "items": {
            "type": "object", "required": ["sku", "title", "quantity", "price", "tags"], "properties": {
              "sku": {"type": "string"}, "title": {"type": "string"}, "quantity": {"type": "integer"},
              "price": {"type": "object", "required": ["cents", "currency"], "properties": {
                "cents": {"type": "integer"}, "currency": {"type": "string", "enum": ["EUR", "GBP", "USD"]}}},
              "tags": {"type": "array", "items": {"type": "string"}}}}}}}}}}}},
    "outputSchema": {"type": "object", "required": ["reference", "shipments", "cents"], "properties": {
      "reference": {"type": "string"},
      "shipments": {"type": "array", "items": {"type": "object", "required": ["city", "units", "cents"], "properties": {
        "city": {"type": "string"}, "units": {"type": "integer"}, "cents": {"type": "integer"}}}},
      "cents": {"type": "integer"}}}
  }), invoice},
};

int main(int argc, char **argv) {
  char address[32] = "", name[32];
  const char *workload = "";
  int extra_tools = 0;
  for (int i = 1; i + 1 < argc; i++) {
    if (!strcmp(argv[i], "--http")) snprintf(address, sizeof address, "127.0.0.1:%s", argv[i + 1]);
    if (!strcmp(argv[i], "--tools")) extra_tools = atoi(argv[i + 1]);
    if (!strcmp(argv[i], "--workload")) workload = argv[i + 1];
  }
  trunnion_server *server = NULL;
  trunnion_error *error = NULL;
  int failed = trunnion_server_new(S("{\"name\":\"bench\"}"), &server, &error)
    || add_echo(server, "echo", &error);
  for (int n = 0; n < extra_tools && !failed; n++) {
    snprintf(name, sizeof name, "tool_%d", n);
    failed = add_echo(server, name, &error);
  }
  for (size_t n = 0; n < sizeof workloads / sizeof *workloads && !failed; n++) {
    if (strcmp(workload, workloads[n].name)) continue;
    failed = trunnion_server_add_tool(server, trunnion_str_from(workloads[n].tool), workloads[n].handler, NULL, NULL, &error);
  }
  failed = failed || (*address ? trunnion_server_run_http(server, trunnion_str_from(address), &error)
                               : trunnion_server_run_stdio(server, &error));
  if (failed) fprintf(stderr, "%s\n", trunnion_error_message(error).ptr);
  trunnion_error_free(error);
  trunnion_server_free(server);
  return failed;
}
