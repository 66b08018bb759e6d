package plan

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/cqlguard/cqlguard/migrate/internal/source"
)

// Loss is something that a choice of type gives up. The plan must accept it by name.
type Loss string

// The losses.
const (
	Range        Loss = "range"
	Precision    Loss = "precision"
	Microseconds Loss = "microseconds"
	ZeroDates    Loss = "zero-dates"
)

func (l Loss) meaning() string {
	return map[Loss]string{
		Range:        "sync stops at a value that does not fit",
		Precision:    "values are rounded to about 15 digits",
		Microseconds: "times are cut to the millisecond",
		ZeroDates:    "dates such as 0000-00-00 become null",
	}[l]
}

const setOfText = "frozen<set<text>>" // one that is not frozen cannot be empty, and each write of it makes a tombstone

// option is a CQL type that a column can become.
type option struct {
	cqlType string
	loss    Loss
}

// optionsFor lists the types that c can become. The first loses nothing.
func optionsFor(c *source.Column) []option {
	text, blob := option{cqlType: "text"}, option{cqlType: "blob"}
	switch c.Kind {
	case source.Integer, source.Bit:
		return integerOptions(c)
	case source.Decimal:
		return []option{{cqlType: "decimal"}, {"double", Precision}}
	case source.Float:
		if c.Bits == 32 {
			return []option{{cqlType: "float"}, {cqlType: "double"}}
		}
		return []option{{cqlType: "double"}}
	case source.Date:
		return []option{{cqlType: "date"}, text}
	case source.DateTime:
		if c.Digits > 3 {
			return []option{{cqlType: "bigint"}, text, {"timestamp", Microseconds}}
		}
		return []option{{cqlType: "timestamp"}, {cqlType: "bigint"}, text}
	case source.Time:
		return []option{{cqlType: "bigint"}, text}
	case source.Text:
		return []option{text, blob}
	case source.JSON, source.Enum:
		return []option{text}
	case source.Set:
		return []option{{cqlType: setOfText}, text}
	case source.Binary:
		if uuid := (option{cqlType: "uuid"}); c.Type == "uuid" {
			return []option{uuid, blob}
		} else if c.Width == 16 {
			return []option{blob, uuid}
		}
		return []option{blob}
	default:
		return nil
	}
}

func integerBits(cqlType string) int {
	return map[string]int{"tinyint": 8, "smallint": 16, "int": 32, "bigint": 64}[cqlType]
}

func integerOptions(c *source.Column) (fit []option) {
	var narrow []option
	if c.Kind == source.Bit && c.Bits == 1 {
		fit = append(fit, option{cqlType: "boolean"})
	} else {
		narrow = append(narrow, option{"boolean", Range})
	}
	for _, cqlType := range []string{"tinyint", "smallint", "int", "bigint"} {
		if bits := integerBits(cqlType); bits > c.Bits || bits == c.Bits && !c.Unsigned {
			fit = append(fit, option{cqlType: cqlType})
		} else {
			narrow = append(narrow, option{cqlType, Range})
		}
	}
	return slices.Concat(fit, []option{{cqlType: "varint"}}, narrow)
}

// HoldsDates reports whether c's type has no place for a date such as 0000-00-00.
func (c *Column) HoldsDates() bool {
	return (c.Source.Kind == source.Date || c.Source.Kind == source.DateTime) && c.Type != "text"
}

// Convert returns the value to bind for v, which is nil for null. Its error does not quote v.
func (c *Column) Convert(v source.Value) (any, error) {
	text := v.String
	switch {
	case !v.Valid:
		return nil, nil
	case c.HoldsDates():
		return c.convertDate(text)
	case c.Source.Kind == source.Time && c.Type == "bigint":
		return microsecondsOf(text)
	}
	switch c.Type {
	case "tinyint", "smallint", "int", "bigint":
		n, err := strconv.ParseInt(text, 10, integerBits(c.Type))
		if err != nil {
			return nil, fmt.Errorf("a value does not fit the type %s", c.Type)
		}
		return n, nil
	case "boolean":
		if text != "0" && text != "1" {
			return nil, errors.New("a value is neither 0 nor 1, so it does not fit the type boolean")
		}
		return text == "1", nil
	case "float", "double":
		f, err := strconv.ParseFloat(text, 64)
		if err != nil {
			return nil, fmt.Errorf("a value does not fit the type %s", c.Type)
		}
		if c.Type == "float" {
			return float32(f), nil
		}
		return f, nil
	case setOfText:
		return append([]string{}, strings.FieldsFunc(text, func(r rune) bool { return r == ',' })...), nil
	case "uuid":
		var id [16]byte
		copy(id[:], text)
		return id, nil
	case "text":
		if !utf8.ValidString(text) {
			return nil, errors.New("a value has bytes that stand for no character in Unicode, so only the type blob can hold it")
		}
	}
	return text, nil
}

// ErrZeroDate is the error of a date that is in no calendar.
var ErrZeroDate = errors.New("a value is a zero date, such as 0000-00-00, which its type in Cassandra cannot hold")

func (c *Column) convertDate(text string) (any, error) {
	t, err := time.Parse(time.DateTime[:min(len(text), len(time.DateTime))], text)
	zero := err != nil || strings.HasPrefix(text, "0000-02-29") // to MySQL the year 0 is no leap year
	switch {
	case zero && slices.Contains(c.Accepted, ZeroDates):
		return nil, nil
	case zero:
		return nil, ErrZeroDate
	case c.Type == "date":
		return text, nil
	case c.Type == "bigint":
		return t.UnixMicro(), nil
	default:
		return t.UnixMilli(), nil
	}
}

// microsecondsOf reads a TIME, which is a span of up to 838 hours either way.
func microsecondsOf(text string) (any, error) {
	d, err := time.ParseDuration(strings.Replace(strings.Replace(text, ":", "h", 1), ":", "m", 1) + "s")
	if err != nil {
		return nil, errors.New("a value is not a TIME")
	}
	return d.Microseconds(), nil
}
