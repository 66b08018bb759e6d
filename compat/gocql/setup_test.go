package gocql_test

import (
	"testing"

	"github.com/cqlguard/cqlguard/internal/leakcheck"
)

func TestMain(m *testing.M) { leakcheck.Main(m) }
