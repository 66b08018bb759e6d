package source

import (
	"context"
	"database/sql/driver"
	"fmt"
	"regexp"
	"strings"

	"github.com/cqlguard/cqlguard/migrate/internal/control"
)

var quotedLabel = regexp.MustCompile(`(?s)'((?:[^'\\]|''|\\.)*)'`)

// labelsOf reads the labels of an ENUM or a SET from its type.
func labelsOf(fullType string) (labels []string) {
	unescape := strings.NewReplacer(`''`, `'`, `\\`, `\`, `\n`, "\n", `\r`, "\r", `\0`, "\x00")
	for _, match := range quotedLabel.FindAllStringSubmatch(fullType, -1) {
		labels = append(labels, unescape.Replace(match[1]))
	}
	return labels
}

// labelsInDoubt reports whether the schema may have misspelt a label. It is kept in three-byte UTF-8, so it has a
// question mark for an emoji, and servers differ in how it shows bytes. The log has only a label's number.
func (c *Column) labelsInDoubt() bool {
	if c.Labels == nil {
		return false
	}
	if c.Charset == "binary" {
		return escapedBytes.MatchString(c.FullType)
	}
	return strings.Contains(c.FullType, "?") && c.Charset != "latin1" && c.Charset != "utf8mb3" && c.Charset != "utf8"
}

var escapedBytes = regexp.MustCompile(`[(,]x'|\\x|[?[:^ascii:]]`)

// readLabels stores each label by its number in a temporary table, and reads it back. If the account may not, c becomes Unknown.
func (db *DB) readLabels(ctx context.Context, t *Table, c *Column) error {
	const denied, deniedOnTable = 1044, 1142
	conn, err := db.Conn(ctx)
	if err != nil {
		return err
	}
	// The table goes with its connection.
	defer func() { _ = conn.Raw(func(any) error { return driver.ErrBadConn }) }()

	const table = control.Prefix + "labels"
	_, err = conn.ExecContext(ctx, fmt.Sprintf("CREATE TEMPORARY TABLE %s (PRIMARY KEY (n)) SELECT 100000 AS n, %s AS label FROM %s LIMIT 0", table, Quote(c.Name), Quote(t.Name)))
	if code := Code(err); code == denied || code == deniedOnTable {
		c.Kind = Unknown
		return nil
	} else if err != nil {
		return err
	}
	values := make([]string, len(c.Labels))
	for i := range values {
		stored := uint64(i + 1)
		if c.Kind == Set {
			stored = 1 << i
		}
		values[i] = fmt.Sprintf("(%d, %d)", i, stored)
	}
	if _, err = conn.ExecContext(ctx, "INSERT INTO "+table+" (n, label) VALUES "+strings.Join(values, ", ")); err != nil {
		return err
	}
	rows, err := conn.QueryContext(ctx, "SELECT label FROM "+table+" ORDER BY n")
	if err != nil {
		return err
	}
	defer rows.Close()
	for i := 0; i < len(c.Labels) && rows.Next(); i++ {
		if err := rows.Scan(&c.Labels[i]); err != nil {
			return err
		}
	}
	return rows.Err()
}
