package cluster

import (
	"bytes"
	"context"
	"fmt"
	"os/exec"
	"strings"

	"github.com/cqlguard/cqlguard/integration/internal/child"
)

// run returns a program's output. Its error ends with the output's last lines.
func run(ctx context.Context, program string, args ...string) (string, error) {
	var output bytes.Buffer
	cmd := exec.Command(program, args...)
	cmd.Stdout, cmd.Stderr = &output, &output
	p, err := child.Spawn(cmd)
	if err != nil {
		return "", err
	}
	select {
	case <-p.Exited():
	case <-ctx.Done():
		p.Kill()
		return "", ctx.Err()
	}
	if err := p.Wait(); err != nil {
		return output.String(), fmt.Errorf("%w\n%s", err, lastLines(output.String()))
	}
	return output.String(), nil
}

// lastLines returns the end of a Java program's output, less stack frames.
func lastLines(output string) string {
	var lines []string
	for line := range strings.Lines(output) {
		if !strings.HasPrefix(line, "\tat ") {
			lines = append(lines, line)
		}
	}
	return strings.TrimSpace(strings.Join(lines[max(0, len(lines)-15):], ""))
}
