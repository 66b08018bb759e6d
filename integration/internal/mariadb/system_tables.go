package mariadb

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
)

// systemTables returns the SQL, from the server's package, that makes its accounts.
func systemTables() (io.Reader, error) {
	// Distributions differ in the directory, and releases in the prefix.
	found, _ := filepath.Glob("/usr/share/m*/m*_system_tables.sql")
	if len(found) == 0 {
		return nil, errors.New("the server's system_tables.sql is not under /usr/share")
	}
	script := "CREATE DATABASE mysql;\nUSE mysql;\nSET @auth_root_socket = NULL;\n"
	for _, path := range []string{found[0], strings.TrimSuffix(found[0], ".sql") + "_data.sql"} {
		text, err := os.ReadFile(path)
		if err != nil {
			return nil, err
		}
		script += string(text) + "\n"
	}
	return strings.NewReader(script), nil
}
