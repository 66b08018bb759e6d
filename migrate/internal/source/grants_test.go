package source

import (
	"strings"
	"testing"
)

func TestOnlyGrantsOnTheWholeDatabaseCount(t *testing.T) {
	for line, want := range map[string]string{
		"GRANT SELECT, REPLICATION SLAVE ON *.* TO `u`@`%`": "SELECT+REPLICATION SLAVE everywhere",
		"GRANT ALL PRIVILEGES ON `my_app`.* TO `u`@`%`":     "ALL PRIVILEGES",
		"GRANT DROP ON `my\\_app`.* TO `u`@`%`":             "DROP",
		"GRANT DROP ON `my\\_%`.* TO `u`@`%`":               "DROP",
		"GRANT DROP ON `my\\%`.* TO `u`@`%`":                "",
		"GRANT DROP ON `my.app`.* TO `u`@`%`":               "",
		"GRANT DROP ON `my_app2`.* TO `u`@`%`":              "",
		"GRANT DROP ON `my_app`.`users` TO `u`@`%`":         "",
		"GRANT `admin` TO `u`@`%`":                          "",
	} {
		privileges, everywhere := granted(line, "my_app")
		got := strings.Join(privileges, "+")
		if everywhere {
			got += " everywhere"
		}
		if got != want {
			t.Errorf("%s: got %q, want %q", line, got, want)
		}
	}
}
