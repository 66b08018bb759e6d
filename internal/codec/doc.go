// Package codec converts Go values to and from CQL bytes, and maps rows to
// structs.
//
// It accepts the Go types that gocql does, and those that implement
// database/sql's Scanner and driver.Valuer at any depth. Where gocql would
// store or return a different value in silence, codec does not:
//
//   - An integer that does not fit its target is an error; none wraps around.
//   - The zero time.Time is the first instant of year 1, not an empty value.
//   - A date before 1970 is the day that holds the instant, not the next one.
//   - A []byte destination gets new memory, and is nil only for null.
//   - A struct that matches no field of a user-defined type is an error, and so
//     is writing one that holds data for which the type has no field.
//
// With [Cache.GocqlValues] none of that holds: gocql converts each value, and this
// package reads only those destinations that gocql refuses for their shape.
//
// gocql hands over a tuple column element by element, so a tuple of nulls
// reads as null.
//
// internal/driver/workarounds.go has the lines of gocql behind these differences.
//
// The text of an error never holds a bound value or row data. That rules out
// the text of an error from the caller's own methods, which errors.Is and
// errors.As still reach.
package codec
