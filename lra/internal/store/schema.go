// Package store keeps a failover group's actions and members in Cassandra.
package store

import (
	"context"
	"errors"
	"fmt"

	"github.com/cqlguard/cqlguard/internal/tablecheck"
	"github.com/cqlguard/cqlguard/session"
)

// Shards is how many a group has. It is part of the format: a uid names its shard.
const Shards = 16

// format is the version of the rows that this package writes, and the latest it reads.
const format = 1

type table struct {
	name, create string
	columns      []tablecheck.Column
}

func tables() []table {
	return []table{{
		"lra_groups", `CREATE TABLE IF NOT EXISTS lra_groups (
    name text PRIMARY KEY,
    format int,
    dc text,
    secret text
);`,
		[]tablecheck.Column{
			tablecheck.PartitionKey(0, "name", "text"), tablecheck.Regular("format", "int"), tablecheck.Regular("dc", "text"), tablecheck.Regular("secret", "text"),
		},
	}, {
		// A deleted row that reappears does no harm, so gc_grace_seconds is short. Reads
		// then soon stop counting the tombstones of members that have left.
		"lra_members", `CREATE TABLE IF NOT EXISTS lra_members (
    group_name text,
    id text,
    format int,
    url text,
    beat bigint,
    resting boolean,
    epochs frozen<list<bigint>>,
    PRIMARY KEY (group_name, id)
) WITH gc_grace_seconds = 60;`,
		[]tablecheck.Column{
			tablecheck.PartitionKey(0, "group_name", "text"), tablecheck.Clustering("id", "text"), tablecheck.Regular("format", "int"),
			tablecheck.Regular("url", "text"), tablecheck.Regular("beat", "bigint"), tablecheck.Regular("resting", "boolean"),
			tablecheck.Regular("epochs", "frozen<list<bigint>>"),
		},
	}, {
		// Levelled compaction suits a few partitions that are overwritten without end.
		"lra_shards", `CREATE TABLE IF NOT EXISTS lra_shards (
    group_name text,
    shard int,
    slot int,
    epoch bigint static,
    sequence bigint static,
    format int,
    record text,
    PRIMARY KEY ((group_name, shard), slot)
) WITH compaction = {'class': 'LeveledCompactionStrategy'};`,
		[]tablecheck.Column{
			tablecheck.PartitionKey(0, "group_name", "text"), tablecheck.PartitionKey(1, "shard", "int"), tablecheck.Clustering("slot", "int"),
			tablecheck.Static("epoch", "bigint"), tablecheck.Static("sequence", "bigint"), tablecheck.Regular("format", "int"), tablecheck.Regular("record", "text"),
		},
	}}
}

// Schema returns the statements that make the tables.
func Schema() (statements []string) {
	for _, t := range tables() {
		statements = append(statements, t.create)
	}
	return statements
}

// CreateTables makes those of the tables that do not exist, and checks the others.
func CreateTables(ctx context.Context, s *session.Session) error {
	return eachTable(ctx, s, tablecheck.Table.Ensure)
}

func eachTable(ctx context.Context, s *session.Session, do func(tablecheck.Table, context.Context, *session.Session) error) error {
	if s == nil || s.Keyspace() == "" {
		return errors.New("it needs a session with a keyspace: set Config.Keyspace, or end the URL with /keyspace")
	}
	for _, t := range tables() {
		expected := tablecheck.Table{
			Keyspace: s.Keyspace(), Name: t.name, Create: t.create, Columns: t.columns,
			IfMissing:   "make it with lra.CreateTables, or the flag -create-tables",
			IfDifferent: "choose another keyspace, or see lra.Schema",
		}
		if err := do(expected, ctx, s); err != nil {
			return err
		}
	}
	return nil
}

func checkFormat(of string, found int) error {
	if found > format {
		return fmt.Errorf("%s has format %d, and this version reads up to %d: upgrade cqlguard", of, found, format)
	}
	return nil
}
