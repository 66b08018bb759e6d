package source

import (
	"context"
	"regexp"
	"slices"
	"strings"
)

// checkGrants names the privileges that the account lacks.
func (db *DB) checkGrants(ctx context.Context, settings map[string]string, f *Findings) error {
	const noGrantTables = 1290
	rows, err := db.All(ctx, "SHOW GRANTS")
	if Code(err) == noGrantTables {
		return nil
	} else if err != nil {
		return err
	}
	var global, here []string
	for _, r := range rows {
		privileges, everywhere := granted(r[0].String, db.Name)
		if here = append(here, privileges...); everywhere {
			global = append(global, privileges...)
		}
	}
	lacks := func(held []string, privilege string) bool {
		return !slices.Contains(held, privilege) && !slices.Contains(held, "ALL PRIVILEGES")
	}
	if lacks(global, "REPLICATION SLAVE") {
		f.Problemf("the account cannot read the binary log: run GRANT REPLICATION SLAVE ON *.* TO it")
	}
	needed := slices.DeleteFunc([]string{"SELECT", "INSERT", "UPDATE", "DELETE", "CREATE", "DROP", "TRIGGER"}, func(p string) bool { return !lacks(here, p) })
	if len(needed) > 0 {
		f.Problemf("the account cannot read every table, keep the move's state and fence the tables: run GRANT %s ON %s.* TO it", strings.Join(needed, ", "), Quote(db.Name))
	}
	if settings["log_bin"] == "ON" && settings["log_bin_trust_function_creators"] == "OFF" && lacks(global, "SUPER") {
		f.Problemf("the account cannot create the triggers that fence the tables at the cut-over: " +
			"run SET GLOBAL log_bin_trust_function_creators = ON, or GRANT SUPER ON *.* TO it")
	}
	return nil
}

var wholeDatabaseGrant = regexp.MustCompile("^GRANT ([A-Z_, ]+) ON (\\*|`(?:[^`]|``)*`)\\.\\* TO ")

// granted returns the privileges that a line of SHOW GRANTS gives on all of a database. Those on
// single tables do not count, since the account would not see which tables and foreign keys it misses.
func granted(line, database string) (privileges []string, everywhere bool) {
	match := wholeDatabaseGrant.FindStringSubmatch(line)
	if match == nil {
		return nil, false
	}
	if everywhere = match[2] == "*"; !everywhere && !like(database, strings.ReplaceAll(match[2][1:len(match[2])-1], "``", "`")) {
		return nil, false
	}
	return strings.Split(match[1], ", "), everywhere
}

// like matches a name with a grant's pattern, which has the wildcards of SQL's LIKE.
func like(name, pattern string) bool {
	expression := strings.NewReplacer(`\\_`, "_", `\\%`, "%", "_", ".", "%", ".*").Replace(regexp.QuoteMeta(pattern))
	matches, err := regexp.MatchString("(?is)^"+expression+"$", name)
	return matches && err == nil
}
