package cluster

import (
	"context"
	_ "embed" // for pom.xml
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
)

//go:embed pom.xml
var pom []byte

// fetchJars downloads Cassandra unless it is cached. The jars are moved into
// the cache in one step, so an interrupted download leaves nothing there.
func (c *Cluster) fetchJars(ctx context.Context) error {
	version := c.options.Version
	c.jars = filepath.Join(c.workspace.cache, "jars-"+version)
	if _, err := os.Stat(c.jars); err == nil {
		return nil
	}
	maven, err := exec.LookPath("mvn")
	if err != nil {
		return fmt.Errorf("downloading Cassandra takes Maven (scripts/install maven): %w", err)
	}
	if err := os.WriteFile(c.path("pom.xml"), pom, 0o644); err != nil {
		return err
	}
	defer c.step("downloading Cassandra %s into %s", version, c.jars)()
	_, err = run(ctx, maven, "--batch-mode", "--quiet", "--file", c.path("pom.xml"),
		"org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies",
		"-DincludeScope=runtime", "-Dcassandra.version="+version, "-DoutputDirectory="+c.path("jars"))
	if err != nil {
		return fmt.Errorf("download Cassandra %s with Maven: %w", version, err)
	}
	return os.Rename(c.path("jars"), c.jars)
}
