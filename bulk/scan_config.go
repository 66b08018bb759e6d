package bulk

import (
	"cmp"
	"fmt"
	"math"

	"github.com/cqlguard/cqlguard/session"
)

const defaultParallel, maxParallel, defaultPageSize = 8, 256, 5000

// ScanConfig describes a [Scan]. Only Table is required.
type ScanConfig struct {
	// Table is a table or a materialized view, written as in CQL: users, shop.users, or
	// "Users" with its double quotes. The default keyspace is the session's.
	Table string
	// Columns are the names of those to read, written as in CQL. The default is all of them.
	Columns []string

	// Consistency replaces [session.Config.Consistency].
	Consistency session.Consistency
	// PageSize is how many rows are fetched at a time. The default is 5,000.
	PageSize int
	// Parallel is the most ranges that are read at once, up to 256. The scan holds
	// one page for each, and one more. The default is 8.
	Parallel int

	// Parts divides the table between so many scans, and Part says which this is, from 0.
	// Each row is in one part. The default is one part.
	Part, Parts int

	// Progress, if set, is called on the loop's goroutine after the loop has finished with each page.
	Progress func(Progress)
	// Resume is the [Progress.Checkpoint] of an earlier scan with the same Table, Columns, Part
	// and Parts. Rows that came shortly before it may come again. The default is the start.
	Resume string
}

// Progress is how far a [Scan] has come.
type Progress struct {
	// Rows counts those that the loop has had in this run.
	Rows int64
	// Fraction is the share of the part's tokens that is finished, earlier runs included.
	// It is 1 at the end, and not before.
	Fraction float64
	// Checkpoint is for [ScanConfig.Resume]. It passes over no row that the loop has not
	// finished with. It is safe in a URL, and holds none of the table's data.
	Checkpoint string
}

func invalid(format string, values ...any) error {
	return fmt.Errorf("%w: %s", session.ErrInvalidQuery, fmt.Sprintf(format, values...))
}

// complete checks the numbers, and fills in their defaults.
func (c *ScanConfig) complete() error {
	c.PageSize, c.Parallel, c.Parts = cmp.Or(c.PageSize, defaultPageSize), cmp.Or(c.Parallel, defaultParallel), cmp.Or(c.Parts, 1)
	switch {
	case c.PageSize < 0 || c.PageSize > math.MaxInt32:
		return invalid("PageSize is %d: use 1 to %d, or 0 for the default", c.PageSize, math.MaxInt32)
	case c.Parallel < 0 || c.Parallel > maxParallel:
		return invalid("Parallel is %d: use 1 to %d, or 0 for the default", c.Parallel, maxParallel)
	case c.Part < 0 || c.Part >= c.Parts:
		return invalid("Part is %d and Parts is %d: set Parts to the number of scans, and count Part from 0", c.Part, c.Parts)
	}
	return nil
}
