// Package repo builds the repository's programs. The working directory must be
// within the integration module.
package repo

import (
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
)

// Command is the directory of the cqlguard command, from the repository's root.
const Command = "cmd/cqlguard"

// Build compiles the program in dir, a path from the repository's root, into binary,
// an absolute path. It returns the absolute path of dir.
func Build(ctx context.Context, dir, binary string) (source string, err error) {
	root, err := exec.CommandContext(ctx, "go", "list", "-m", "-f", "{{.Dir}}", "github.com/cqlguard/cqlguard").Output()
	if err != nil {
		return "", fmt.Errorf("find the repository: run this in its integration folder: %w", err)
	}
	source = filepath.Join(strings.TrimSpace(string(root)), dir)
	// The program may be in another module, so it is built from its own directory.
	if out, err := exec.CommandContext(ctx, "go", "-C", source, "build", "-o", binary).CombinedOutput(); err != nil {
		return "", fmt.Errorf("build %s: %w\n%s", dir, err, out)
	}
	return source, nil
}
