package control

import (
	"regexp"
	"strconv"
)

// The numbers of MySQL's errors.
const (
	RowChanged  = 1020
	NoSuchTable = 1146
	LockTimeout = 1205
	Deadlock    = 1213
	Signalled   = 1644
)

var numbered = regexp.MustCompile(`Error (\d{4})\b`)

// ErrorNumber returns the number of MySQL's error in err, or 0. It goes by the text, which outlives
// wrapping with %v. It takes the first number, because MySQL's message may go on to quote a user's value.
func ErrorNumber(err error) int {
	if err == nil {
		return 0
	}
	match := numbered.FindStringSubmatch(err.Error())
	if match == nil {
		return 0
	}
	number, _ := strconv.Atoi(match[1]) // four digits always parse
	return number
}
