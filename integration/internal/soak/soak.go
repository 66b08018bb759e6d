// Package soak sizes the tests that can run for seconds or for minutes.
package soak

import "os"

// Pick returns full under `make soak`, which sets CQLGUARD_SOAK=1, and short
// otherwise.
func Pick[T any](short, full T) T {
	if os.Getenv("CQLGUARD_SOAK") == "1" {
		return full
	}
	return short
}
