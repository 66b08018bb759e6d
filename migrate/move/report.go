package move

import "github.com/cqlguard/cqlguard/migrate/internal/verify"

// Report is what a comparison of the two databases found.
type Report struct {
	Tables []TableReport `json:"tables"`
	// Differences has the first 100 rows that differed, whether or not they were then repaired.
	Differences []Difference `json:"differences"`
	// Syncing says that a sync was running, so that a difference is not just a change on its way.
	Syncing bool `json:"syncing"`
}

// TableReport is about one table in Cassandra. While writes go on, its two counts of rows are from
// different moments. Each row by which they differ has been looked at again.
type TableReport struct {
	Table         string `json:"table"`
	Source        string `json:"source"`
	MySQLRows     int64  `json:"mysql_rows"`
	CassandraRows int64  `json:"cassandra_rows"`
	Differing     int64  `json:"differing"` // and not repaired
	Repaired      int64  `json:"repaired"`
	Changing      int64  `json:"changing"` // too fast to be compared
}

// Difference is a row that Cassandra has wrong.
type Difference struct {
	Table   string   `json:"table"`
	Key     string   `json:"key"`
	Kind    string   `json:"kind"` // "missing" from Cassandra, "extra" there, or "different"
	Columns []string `json:"columns,omitempty"`
}

// Differing counts the rows that are still wrong.
func (r *Report) Differing() (rows int64) {
	for _, t := range r.Tables {
		rows += t.Differing
	}
	return rows
}

func reportOf(found *verify.Report) *Report {
	// The slices are never nil, so that JSON has lists.
	r := &Report{Tables: []TableReport{}, Differences: []Difference{}, Syncing: found.Syncing}
	for _, t := range found.Tables {
		r.Tables = append(r.Tables, TableReport(t))
	}
	for _, d := range found.Differences {
		r.Differences = append(r.Differences, Difference(d))
	}
	return r
}
