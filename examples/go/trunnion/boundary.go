package trunnion

/*
#include <stdlib.h>
#include <trunnion.h>
*/
import "C"

import (
	"context"
	"errors"
	"runtime/cgo"
	"unsafe"
)

// view lends Go's bytes for one call into the library, which copies what it keeps.
func view(text []byte) C.trunnion_str {
	if len(text) == 0 {
		return C.trunnion_str{}
	}
	return C.trunnion_str{ptr: (*C.char)(unsafe.Pointer(&text[0])), len: C.size_t(len(text))}
}

func copyOf(text C.trunnion_str) []byte {
	return C.GoBytes(unsafe.Pointer(text.ptr), C.int(text.len))
}

func takeError(fault *C.trunnion_error) error {
	defer C.trunnion_error_free(fault)
	return errors.New(string(copyOf(C.trunnion_error_message(fault))))
}

// entrust makes a callback's data, which goFinalize frees. C may not keep a Go pointer, and Go may not
// hold an integer as one, so a handle to the value is put in C's memory.
func entrust(value any) unsafe.Pointer {
	data := C.malloc(C.sizeof_uintptr_t)
	*(*cgo.Handle)(data) = cgo.NewHandle(value)
	return data
}

//export goFinalize
func goFinalize(data unsafe.Pointer) {
	(*cgo.Handle)(data).Delete()
	C.free(data)
}

//export goEnter
func goEnter(call *C.trunnion_call, data unsafe.Pointer) C.trunnion_status {
	(*cgo.Handle)(data).Value().(func(*C.trunnion_call))(call)
	return C.TRUNNION_OK
}

//export goCancel
func goCancel(_ C.trunnion_cancel_reason, data unsafe.Pointer) {
	(*cgo.Handle)(data).Value().(context.CancelFunc)()
}
