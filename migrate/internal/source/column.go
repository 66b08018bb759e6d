package source

import "strings"

// Kind sorts MySQL's types by how their values are written as text.
type Kind uint8

// The kinds, each with the text of its values in a [Row].
const (
	Unknown  Kind = iota
	Integer       // -12; YEAR too
	Bit           // 5
	Decimal       // -12.50
	Float         // as strconv writes it as a float64; DOUBLE too
	Date          // 2024-02-29
	DateTime      // 2024-02-29 13:00:00.250, with the column's digits; a TIMESTAMP is in UTC
	Time          // -838:59:59.000
	Text          // in UTF-8, unless the column is Raw
	JSON          // of Oracle's MySQL; MariaDB's is Text
	Enum          // its label
	Set           // its labels, between commas
	Binary        // its bytes
)

// Column is a column of a table.
type Column struct {
	Name     string
	Position int    // in a Row
	Type     string // such as "int"
	FullType string // such as "int(10) unsigned"
	Kind     Kind

	Nullable, Unsigned, AutoIncrement, Virtual bool
	// ZeroDefault says that a row which is given no value gets the date 0000-00-00.
	ZeroDefault bool

	Bits               int // of an Integer, a Bit or a Float
	Digits             int // of a second's fraction
	Width              int // of a Binary that is padded to a fixed length
	Charset, Collation string
	Labels             []string

	// The plan sets these.
	Used bool // the move needs its values
	Raw  bool // its text stays in its own character set
}

const selectColumns = `SELECT table_name, column_name, data_type, column_type, is_nullable, extra, numeric_precision, datetime_precision,
		character_octet_length, character_set_name, collation_name, column_default
	FROM information_schema.columns WHERE table_schema = DATABASE() ORDER BY ordinal_position`

func addColumn(t *Table, r Row) {
	extra := strings.ToLower(r[4].String)
	c := &Column{
		Name: r[0].String, Position: len(t.Columns), Type: r[1].String, FullType: r[2].String, Nullable: r[3].String == "YES",
		AutoIncrement: strings.Contains(extra, "auto_increment"), Virtual: strings.Contains(extra, "virtual"),
		Digits: number(r[6].String), Charset: r[8].String, Collation: r[9].String,
	}
	c.classify(number(r[5].String), number(r[7].String))
	c.ZeroDefault = (c.Kind == Date || c.Kind == DateTime) && strings.HasPrefix(strings.TrimPrefix(r[10].String, "'"), "0000-00-00")
	t.Columns = append(t.Columns, c)
}

func (c *Column) classify(precision, length int) {
	switch c.Type {
	case "tinyint", "smallint", "mediumint", "int", "bigint":
		c.Kind, c.Unsigned = Integer, strings.Contains(c.FullType, "unsigned")
		c.Bits = map[string]int{"tinyint": 8, "smallint": 16, "mediumint": 24, "int": 32, "bigint": 64}[c.Type]
	case "year":
		c.Kind, c.Bits = Integer, 16
	case "bit":
		c.Kind, c.Unsigned, c.Bits = Bit, true, precision
	case "decimal":
		c.Kind = Decimal
	case "float":
		c.Kind, c.Bits = Float, 32
	case "double":
		c.Kind, c.Bits = Float, 64
	case "date":
		c.Kind = Date
	case "datetime", "timestamp":
		c.Kind = DateTime
	case "time":
		c.Kind = Time
	case "char", "varchar", "tinytext", "text", "mediumtext", "longtext":
		c.Kind = Text
	case "json":
		c.Kind = JSON
	case "enum":
		c.Kind, c.Labels = Enum, labelsOf(c.FullType)
	case "set":
		c.Kind, c.Labels = Set, labelsOf(c.FullType)
	case "binary":
		c.Kind, c.Width = Binary, length
	case "uuid", "inet6":
		c.Kind, c.Width = Binary, 16
	case "inet4":
		c.Kind, c.Width = Binary, 4
	case "varbinary", "tinyblob", "blob", "mediumblob", "longblob", "vector", "geometry", "point", "linestring", "polygon",
		"multipoint", "multilinestring", "multipolygon", "geometrycollection", "geomcollection":
		c.Kind = Binary
	}
	// The log does not say how to read MariaDB's compressed columns, or its times in the format of 5.3.
	if c.Labels == nil && strings.Contains(c.FullType, "/*") {
		c.Kind = Unknown
	}
}

// FoldsCase reports whether MySQL takes "Ada" and "ada" for one value of c.
func (c *Column) FoldsCase() bool { return c.Kind == Text && strings.HasSuffix(c.Collation, "_ci") }

// NeedsConversion reports whether c holds text that is not UTF-8.
func (c *Column) NeedsConversion() bool {
	return c.Kind == Text && !c.Raw && !strings.HasPrefix(c.Charset, "utf8")
}

// Large reports whether a value can be longer than a key in Cassandra may be.
func (c *Column) Large() bool {
	if strings.HasPrefix(c.Type, "tiny") {
		return false
	}
	return c.Kind == JSON || strings.HasSuffix(c.Type, "text") || c.Kind == Binary && c.Width == 0 && c.Type != "varbinary"
}

// Names lists columns for a message.
func Names(columns []*Column) string {
	names := make([]string, len(columns))
	for i, c := range columns {
		names[i] = c.Name
	}
	return strings.Join(names, ", ")
}
