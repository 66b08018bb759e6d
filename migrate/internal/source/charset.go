package source

import (
	"context"
	"fmt"
	"strings"
)

// The SQL here uses CONVERT and not CAST, which gives NULL for a result that is longer than max_allowed_packet.

// notUTF8 stands for text in which MySQL would put a question mark, so that the value is refused.
const notUTF8 = "\xff"

// Unconvertible is the SQL condition that text of c's character set would lose something in UTF-8.
func (c *Column) Unconvertible(text string) string {
	return fmt.Sprintf("NOT (CONVERT(CONVERT(CONVERT(%s USING utf8mb4) USING %s) USING binary) <=> CONVERT(%[1]s USING binary))", text, c.Charset)
}

// converted is the SQL for text in UTF-8, or for notUTF8.
func (c *Column) converted(text string) string {
	return fmt.Sprintf("IF(%s, X'%x', CONVERT(CONVERT(%s USING utf8mb4) USING binary))", c.Unconvertible(text), notUTF8, text)
}

// ToUTF8 converts stored text as a chunk would. It goes by MySQL's tables, which differ from everybody else's.
func (db *DB) ToUTF8(ctx context.Context, c *Column, stored string) (text string, err error) {
	characters, err := db.singleByteCharacters(ctx, c)
	if err != nil || stored == "" {
		return "", err
	}
	if characters == nil {
		err = db.QueryRowContext(ctx, fmt.Sprintf("SELECT %s FROM (SELECT _%s X'%x' AS v) AS stored_value", c.converted("v"), c.Charset, stored)).Scan(&text)
		return text, err
	}
	var b strings.Builder
	for i := range len(stored) {
		if characters[stored[i]] == notUTF8 {
			return notUTF8, nil
		}
		b.WriteString(characters[stored[i]])
	}
	return b.String(), nil
}

// singleByteCharacters gives each byte of c's character set in UTF-8, or nil if a character can have several.
// That spares the log's reader a query for each value, which for a long one might not fit in a packet.
func (db *DB) singleByteCharacters(ctx context.Context, c *Column) (characters []string, err error) {
	if known, ok := db.characters.Load(c.Charset); ok {
		characters, _ = known.([]string)
		return characters, nil
	}
	var longest int
	err = db.QueryRowContext(ctx, "SELECT maxlen FROM information_schema.character_sets WHERE character_set_name = ?", c.Charset).Scan(&longest)
	if err == nil && longest == 1 {
		selectors := make([]string, 256)
		for b := range selectors {
			selectors[b] = c.converted(fmt.Sprintf("CONVERT(X'%02x' USING %s)", b, c.Charset))
		}
		err = db.Each(ctx, "SELECT "+strings.Join(selectors, ", "), func(r Row) error {
			for b, v := range r {
				if v.String == "" || v.String == "?" && b != '?' { // what the innermost CONVERT makes of a byte that is no character
					v.String = notUTF8
				}
				characters = append(characters, v.String)
			}
			return nil
		})
	}
	if err == nil {
		db.characters.Store(c.Charset, characters)
	}
	return characters, err
}
