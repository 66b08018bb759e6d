package program

import (
	"os"
	"strings"
	"testing"
)

func TestOnlyTheImportDiffers(t *testing.T) {
	plain, err := os.ReadFile("../plain/program.go")
	if err != nil {
		t.Fatal(err)
	}
	guarded, err := os.ReadFile("program.go")
	if err != nil {
		t.Fatal(err)
	}
	if strings.Replace(string(plain), `"github.com/gocql/gocql"`, `"github.com/cqlguard/cqlguard/compat/gocql"`, 1) != string(guarded) {
		t.Error("program.go differs from ../plain/program.go by more than its import")
	}
}
