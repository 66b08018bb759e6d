// Package panics describes a recovered panic for an error message.
package panics

import (
	"reflect"
	"regexp"
	"runtime"
	"strings"
)

// Site names the function that panicked. Call it while the deferred function that
// recovered is running, when that function is still on the stack.
func Site() string {
	var stack [32]uintptr
	frames := runtime.CallersFrames(stack[:runtime.Callers(2, stack[:])])
	for panicking := false; ; {
		frame, more := frames.Next()
		inRuntime := strings.HasPrefix(frame.Function, "runtime.") || strings.HasPrefix(frame.Function, "internal/runtime/")
		switch {
		case panicking && !inRuntime:
			return frame.Function[strings.LastIndexByte(frame.Function, '/')+1:]
		case !more:
			return "an unknown function"
		}
		panicking = panicking || frame.Function == "runtime.gopanic"
	}
}

var number = regexp.MustCompile(`-?\b\d+\b`)

// RuntimeText returns the text of a panic that Go itself raised, such as for a nil
// pointer. That holds no data but indexes and lengths, which are replaced by ?.
func RuntimeText(recovered any) (text string, ok bool) {
	err, ok := recovered.(runtime.Error)
	if !ok {
		return "", false
	}
	t := reflect.TypeOf(err)
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	if t.PkgPath() != "runtime" { // any type can have the interface's methods
		return "", false
	}
	return number.ReplaceAllString(err.Error(), "?"), true
}
