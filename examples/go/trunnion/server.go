// Package trunnion is as much of a Go binding as the example needs, over trunnion.h alone.
// Copy it, and add what you use.
package trunnion

/*
#cgo pkg-config: trunnion
#include <trunnion.h>

extern trunnion_status goEnter(trunnion_call *call, void *data);
extern void goFinalize(void *data);
*/
import "C"

import (
	"context"
	"encoding/json"
	"sync"
)

// Server is an MCP server. Each call runs on a goroutine of its own.
type Server struct {
	c        *C.trunnion_server
	handlers sync.WaitGroup
}

// Tool is a tool's definition.
type Tool struct {
	Name        string          `json:"name"`
	Description string          `json:"description,omitempty"`
	InputSchema json.RawMessage `json:"inputSchema"`
	// Task runs a call as a task, for a client that takes one.
	Task bool `json:"task,omitempty"`
	// Restartable runs a task again after a crash or a stop.
	Restartable bool `json:"restartable,omitempty"`
}

// NewServer makes a server with the options of docs/configuration.md.
func NewServer(options any) (*Server, error) {
	text, err := json.Marshal(options)
	if err != nil {
		return nil, err
	}
	var server *C.trunnion_server
	var fault *C.trunnion_error
	if C.trunnion_server_new(view(text), &server, &fault) != C.TRUNNION_OK {
		return nil, takeError(fault)
	}
	return &Server{c: server}, nil
}

// AddTool adds a tool. The engine checks the arguments against the schema, and they are then decoded
// into A. Tag each field with its name in the schema: a key that is no field's json tag is refused.
// A result that is a string goes as text, and any other as structured content. ctx ends when the
// call is cancelled, runs out of time or is stopped with its server.
func AddTool[A any](s *Server, tool Tool, handle func(ctx context.Context, call *Call, args A) (any, error)) error {
	definition, err := json.Marshal(tool)
	if err != nil {
		return err
	}
	enter := func(c *C.trunnion_call) {
		s.spawn(c, func(ctx context.Context, call *Call) (any, error) {
			var args A
			if err := call.arguments(&args); err != nil {
				return nil, err
			}
			return handle(ctx, call, args)
		})
	}
	var fault *C.trunnion_error
	if C.trunnion_server_add_tool(s.c, view(definition), C.trunnion_handler(C.goEnter), entrust(enter),
		C.trunnion_finalizer(C.goFinalize), &fault) != C.TRUNNION_OK {
		return takeError(fault)
	}
	return nil
}

// spawn keeps a borrowed call, and answers it from a goroutine.
func (s *Server) spawn(c *C.trunnion_call, handle handler) {
	call := &Call{C.trunnion_call_retain(c)}
	s.handlers.Add(1)
	go func() {
		defer s.handlers.Done()
		defer C.trunnion_call_free(call.c)
		call.run(handle)
	}()
}

// ServeStdio serves until the input ends, or until ctx ends and the calls have drained.
func (s *Server) ServeStdio(ctx context.Context) error {
	var fault *C.trunnion_error
	if C.trunnion_server_start_stdio(s.c, &fault) != C.TRUNNION_OK {
		return takeError(fault)
	}
	s.dispatch(ctx)
	return nil
}

// ListenAndServe serves HTTP until ctx ends and the calls have drained.
func (s *Server) ListenAndServe(ctx context.Context, address string) error {
	var fault *C.trunnion_error
	if C.trunnion_server_start(s.c, view([]byte(address)), &fault) != C.TRUNNION_OK {
		return takeError(fault)
	}
	s.dispatch(ctx)
	return nil
}

// dispatch takes the place of trunnion_server_run_*, which would take the signals away from Go.
func (s *Server) dispatch(ctx context.Context) {
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		for C.trunnion_server_dispatch(s.c, -1) == C.TRUNNION_OK {
		}
	}()
	select {
	case <-ctx.Done():
		C.trunnion_server_stop(s.c)
		<-stopped
	case <-stopped:
	}
}

// Close frees a server that is no longer serving, and waits for its handlers to return.
func (s *Server) Close() {
	C.trunnion_server_free(s.c)
	s.c = nil
	s.handlers.Wait()
}
