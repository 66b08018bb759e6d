// Package codec declares the type of session.Unset, and nothing else. That
// constant is released, and its type's import path is a part of the recorded API,
// so the type cannot move to internal/codec, which does the encoding.
package codec

// UnsetValue is the type of session.Unset.
type UnsetValue uint8
