package trunnion

/*
#include <trunnion.h>

extern void goCancel(trunnion_cancel_reason reason, void *data);
extern void goFinalize(void *data);
*/
import "C"

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"runtime/debug"
)

// Call is one request. It must not be used after its handler has returned.
type Call struct{ c *C.trunnion_call }

// ToolError is a failure that the model should see. Any other error goes only to the log.
type ToolError string

func (e ToolError) Error() string { return string(e) }

// callError is a failure of the library's, such as the suspension with which a question ends a handler.
type callError struct {
	status  C.trunnion_status
	message string
}

func (e callError) Error() string { return e.message }

type handler func(context.Context, *Call) (any, error)

// Elicit has the user fill in a form, which it decodes into content, as AddTool does, if they accept.
// Until there is an answer it gives an error: return that, and the handler starts again from the top.
func (call *Call) Elicit(message string, schema json.RawMessage, content any) (accepted bool, err error) {
	question, err := json.Marshal(map[string]any{
		"method": "elicitation/create",
		"params": map[string]any{"message": message, "requestedSchema": schema},
	})
	if err != nil {
		return false, err
	}
	var text C.trunnion_str
	if err := call.check(C.trunnion_call_ask(call.c, view(nil), view(question), &text)); err != nil {
		return false, err
	}
	var answer struct {
		Action  string
		Content json.RawMessage
	}
	if err := json.Unmarshal(copyOf(text), &answer); err != nil || answer.Action != "accept" {
		return false, err
	}
	return true, decode(answer.Content, content)
}

// Step gives the result that an earlier entry into the handler stored under key, or else does the work
// and stores its result.
func Step[T any](call *Call, key string, work func() (T, error)) (result T, err error) {
	var stored C.trunnion_str
	if status := C.trunnion_call_step_get(call.c, view([]byte(key)), &stored); status != C.TRUNNION_NOT_FOUND {
		if err = call.check(status); err == nil {
			err = json.Unmarshal(copyOf(stored), &result)
		}
		return result, err
	}
	if result, err = work(); err != nil {
		return result, err
	}
	text, err := json.Marshal(result)
	if err != nil {
		return result, err
	}
	return result, call.check(C.trunnion_call_step_put(call.c, view([]byte(key)), view(text)))
}

// Progress tells a client that asked how far the call has come.
func (call *Call) Progress(done, total float64, message string) {
	C.trunnion_call_report_progress(call.c, C.double(done), C.double(total), view([]byte(message)))
}

// SetStatus sets a task's status message. Outside a task it does nothing.
func (call *Call) SetStatus(message string) {
	C.trunnion_call_set_status(call.c, view([]byte(message)))
}

func (call *Call) arguments(args any) error {
	var text C.trunnion_str
	if err := call.check(C.trunnion_call_arg_json(call.c, view(nil), &text)); err != nil {
		return err
	}
	return decode(copyOf(text), args)
}

func (call *Call) check(status C.trunnion_status) error {
	if status == C.TRUNNION_OK {
		return nil
	}
	return callError{status, string(copyOf(C.trunnion_call_error_message(call.c)))}
}

func (call *Call) run(handle handler) {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	C.trunnion_call_on_cancel(call.c, C.trunnion_cancel_callback(C.goCancel), entrust(cancel),
		C.trunnion_finalizer(C.goFinalize))
	// A panic costs one call, as in net/http.
	defer func() {
		if cause := recover(); cause != nil {
			call.answer(nil, fmt.Errorf("panic: %v\n%s", cause, debug.Stack()))
		}
	}()
	call.answer(handle(ctx, call))
}

func (call *Call) answer(result any, err error) {
	var status C.trunnion_status
	var own callError
	var shown ToolError
	switch text, isText := result.(string); {
	case errors.As(err, &own):
		status = own.status
	case errors.Is(err, context.Canceled) && bool(C.trunnion_call_is_cancelled(call.c)):
		// After a cancellation a status is ignored, where trunnion_call_fail would be logged.
		status = C.TRUNNION_FAILED
	case errors.As(err, &shown):
		status = C.trunnion_call_tool_error(call.c, view([]byte(shown)), view(nil))
	case err != nil:
		status = C.trunnion_call_fail(call.c, view([]byte(err.Error())))
	case isText:
		status = C.trunnion_call_complete_text(call.c, view([]byte(text)))
	default:
		value, err := json.Marshal(result)
		if err != nil {
			call.answer(nil, err)
			return
		}
		status = C.trunnion_call_complete_json(call.c, view(value))
	}
	C.trunnion_call_fail_with(call.c, status)
}
