package plan

import (
	"errors"
	"reflect"
	"strings"
	"testing"

	"github.com/cqlguard/cqlguard/migrate/internal/source"
)

func TestEachTypeThatLosesSomethingSaysWhat(t *testing.T) {
	for _, c := range []struct {
		column source.Column
		want   string
	}{
		{source.Column{Kind: source.Integer, Bits: 8}, "tinyint smallint int bigint varint boolean/range"},
		{source.Column{Kind: source.Integer, Bits: 24, Unsigned: true}, "int bigint varint boolean/range tinyint/range smallint/range"},
		{source.Column{Kind: source.Integer, Bits: 32, Unsigned: true}, "bigint varint boolean/range tinyint/range smallint/range int/range"},
		{source.Column{Kind: source.Integer, Bits: 64, Unsigned: true}, "varint boolean/range tinyint/range smallint/range int/range bigint/range"},
		{source.Column{Kind: source.Bit, Bits: 1, Unsigned: true}, "boolean tinyint smallint int bigint varint"},
		{source.Column{Kind: source.Bit, Bits: 8, Unsigned: true}, "smallint int bigint varint boolean/range tinyint/range"},
		{source.Column{Kind: source.Decimal}, "decimal double/precision"},
		{source.Column{Kind: source.Float, Bits: 32}, "float double"},
		{source.Column{Kind: source.Float, Bits: 64}, "double"},
		{source.Column{Kind: source.DateTime, Digits: 3}, "timestamp bigint text"},
		{source.Column{Kind: source.DateTime, Digits: 4}, "bigint text timestamp/microseconds"},
		{source.Column{Kind: source.Binary, Type: "binary", Width: 16}, "blob uuid"},
		{source.Column{Kind: source.Binary, Type: "varbinary"}, "blob"},
	} {
		var got []string
		for _, o := range optionsFor(&c.column) {
			got = append(got, strings.TrimSuffix(o.cqlType+"/"+string(o.loss), "/"))
		}
		if strings.Join(got, " ") != c.want {
			t.Errorf("%+v can become %q, want %q", c.column, got, c.want)
		}
	}
}

func TestValueThatDoesNotFitIsRefusedAndNotQuoted(t *testing.T) {
	for _, c := range []struct {
		kind          source.Kind
		cqlType, text string
	}{
		{source.Integer, "tinyint", "128"}, {source.Integer, "smallint", "-32769"}, {source.Integer, "int", "2147483648"},
		{source.Integer, "bigint", "9223372036854775808"}, {source.Integer, "boolean", "2"}, {source.Text, "text", "secret\xff"},
	} {
		column := Column{Source: &source.Column{Kind: c.kind}, Type: c.cqlType, Accepted: []Loss{Range}}
		if got, err := column.Convert(source.Value{String: c.text, Valid: true}); err == nil || strings.Contains(err.Error(), c.text) {
			t.Errorf("%q as %s gave %v, %v", c.text, c.cqlType, got, err)
		}
	}
}

func TestZeroDateIsRefusedUntilAccepted(t *testing.T) {
	for _, text := range []string{"0000-00-00 00:00:00", "2024-00-10 00:00:00", "2024-01-00 00:00:00.5", "2023-02-29 00:00:00", "0000-02-29 00:00:00"} {
		column, value := Column{Source: &source.Column{Kind: source.DateTime}, Type: "timestamp"}, source.Value{String: text, Valid: true}
		if got, err := column.Convert(value); !errors.Is(err, ErrZeroDate) {
			t.Errorf("%s gave %v, %v", text, got, err)
		}
		column.Accepted = []Loss{ZeroDates}
		if got, err := column.Convert(value); got != nil || err != nil {
			t.Errorf("once accepted, %s gave %v, %v", text, got, err)
		}
	}
}

func TestConvert(t *testing.T) {
	for _, c := range []struct {
		kind          source.Kind
		cqlType, text string
		want          any
	}{
		{source.DateTime, "timestamp", "1969-12-31 23:59:59.9999", int64(-1)},
		{source.DateTime, "bigint", "1970-01-01 00:00:01.00001", int64(1000010)},
		{source.Time, "bigint", "-00:00:00.5", int64(-500000)},
		{source.Time, "bigint", "838:59:59.000001", int64(3020399000001)},
		{source.Float, "float", "1.100000023841858", float32(1.1)},
		{source.Set, setOfText, "", []string{}},
	} {
		column := Column{Source: &source.Column{Kind: c.kind}, Type: c.cqlType}
		if got, err := column.Convert(source.Value{String: c.text, Valid: true}); err != nil || !reflect.DeepEqual(got, c.want) {
			t.Errorf("%q as %s gave %#v, %v, want %#v", c.text, c.cqlType, got, err, c.want)
		}
	}
}
