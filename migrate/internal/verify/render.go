package verify

import (
	"encoding/json"
	"fmt"
	"math/big"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gocql/gocql"

	"github.com/cqlguard/cqlguard/migrate/internal/plan"
	"github.com/cqlguard/cqlguard/migrate/internal/source"
)

// Each side's values are written as text, to be compared. None of the copy's code has a part in that:
// MySQL's own functions write its values, and Cassandra's are turned back the way that they came.

const microsecondLayout = "2006-01-02 15:04:05.000000"

// selector is the SQL for what Cassandra should hold for c.
func selector(c *plan.Column) string {
	from := c.Source
	name := source.Quote(from.Name)
	switch {
	case c.HoldsDates():
		length := map[string]int{"date": len(time.DateOnly), "timestamp": len(microsecondLayout) - 3, "bigint": len(microsecondLayout)}[c.Type]
		text := fmt.Sprintf("LEFT(DATE_FORMAT(%s, '%%Y-%%m-%%d %%H:%%i:%%s.%%f'), %d)", name, length)
		if slices.Contains(c.Accepted, plan.ZeroDates) {
			return fmt.Sprintf("IF(%s, %s, NULL)", plan.RealDate(name), text)
		}
		return fmt.Sprintf("COALESCE(%s, CAST(%s AS CHAR))", text, name)
	case from.Kind == source.Time && c.Type == "bigint":
		return "TIME_FORMAT(" + name + ", '%H:%i:%s.%f')"
	case c.Type == "float", c.Type == "double":
		return "1e0 * " + name // MySQL 5.7 cannot CAST to DOUBLE
	case from.Kind == source.Integer, from.Kind == source.Bit, from.Kind == source.Decimal:
		return "CAST(" + name + " + 0 AS CHAR)"
	case from.Kind == source.Binary && from.Width == 0:
		return name
	case c.Type == "blob", c.Type == "uuid":
		return from.Bytes()
	default:
		return "CONVERT(" + name + " USING utf8mb4)" // CAST gives NULL for text that is longer than max_allowed_packet
	}
}

// fromCassandra writes a value as selector would.
func fromCassandra(c *plan.Column, value any) source.Value {
	var text string
	switch v := value.(type) {
	case nil:
		return source.Value{}
	case []byte:
		text = string(v)
	case gocql.UUID:
		text = string(v[:])
	case []string:
		text = strings.Join(v, ",")
	case bool:
		text = map[bool]string{false: "0", true: "1"}[v]
	case float32:
		text = fmt.Sprint(float64(v))
	case time.Time:
		if text = v.UTC().Format(microsecondLayout[:len(microsecondLayout)-3]); c.Type == "date" {
			text = v.UTC().Format(time.DateOnly)
		}
	case int64:
		switch c.Source.Kind {
		case source.DateTime:
			text = time.UnixMicro(v).UTC().Format(microsecondLayout)
		case source.Time:
			text = spanText(v)
		default:
			text = strconv.FormatInt(v, 10)
		}
	default:
		text = fmt.Sprint(v)
	}
	return source.Value{String: text, Valid: true}
}

func spanText(microseconds int64) string {
	sign := ""
	if microseconds < 0 {
		sign, microseconds = "-", -microseconds
	}
	seconds := microseconds / 1e6
	return fmt.Sprintf("%s%02d:%02d:%02d.%06d", sign, seconds/3600, seconds/60%60, seconds%60, microseconds%1e6)
}

// normalize gives one spelling to values that have several.
func normalize(c *plan.Column, v source.Value) source.Value {
	switch {
	case !v.Valid:
	case c.Type == "float", c.Type == "double":
		if f, err := strconv.ParseFloat(v.String, 64); err == nil {
			v.String = strconv.FormatFloat(f, 'g', -1, 64)
		}
	case c.Source.Kind == source.Set && c.Type != "text":
		v.String = strings.Join(slices.Sorted(strings.SplitSeq(v.String, ",")), ",")
	case c.Source.Kind == source.JSON:
		v.String = normalizeJSON(v.String)
	}
	return v
}

// normalizeJSON takes away the spacing, the order of keys and the spelling of numbers and escapes, in
// which a SELECT and the log may differ. It returns other text as it is.
func normalizeJSON(text string) string {
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	var document any
	if !json.Valid([]byte(text)) || decoder.Decode(&document) != nil {
		return text
	}
	normal, err := json.Marshal(normalizeNumbers(document))
	if err != nil {
		return text
	}
	return string(normal)
}

func normalizeNumbers(value any) any {
	switch v := value.(type) {
	case []any:
		for i := range v {
			v[i] = normalizeNumbers(v[i])
		}
	case map[string]any:
		for key := range v {
			v[key] = normalizeNumbers(v[key])
		}
	case json.Number:
		const bits = 256 // enough for a DECIMAL's 65 digits
		if f, _, err := big.ParseFloat(v.String(), 10, bits, big.ToNearestEven); err == nil && !f.IsInf() {
			return json.Number(f.Text('g', -1))
		}
	}
	return value
}
