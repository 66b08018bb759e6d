package cluster

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

var javaVersionPattern = regexp.MustCompile(`version "(?:1\.)?(\d+)`)

// findJava returns a java program that runs the given Cassandra: the one in
// JAVA_HOME if that is set, or else the first fit on PATH, in /usr/lib/jvm or in
// the cache, where scripts/install puts a JDK that the distribution lacks.
func findJava(ctx context.Context, cassandra string) (string, error) {
	supported := []string{"17", "11"}
	if strings.HasPrefix(cassandra, "4.") {
		supported = []string{"11"}
	}
	installed, _ := filepath.Glob("/usr/lib/jvm/*/bin/java") // the pattern is valid
	candidates := append([]string{"java"}, installed...)
	if cache, err := cacheDir(); err == nil {
		fetched, _ := filepath.Glob(filepath.Join(cache, "jdk-*", "bin", "java"))
		candidates = append(candidates, fetched...)
	}
	fix := "install one (CASSANDRA_VERSION=" + cassandra + " scripts/install jdk) or point JAVA_HOME at one"
	if home := os.Getenv("JAVA_HOME"); home != "" {
		candidates = []string{filepath.Join(home, "bin", "java")}
		fix = "point JAVA_HOME at one, or unset it"
	}

	var rejected []string
	for _, java := range candidates {
		output, err := run(ctx, java, "-version")
		if ctx.Err() != nil {
			return "", ctx.Err()
		}
		switch major := javaVersionPattern.FindStringSubmatch(output); {
		case err != nil || major == nil:
			rejected = append(rejected, java+" does not run")
		case slices.Contains(supported, major[1]):
			return java, nil
		default:
			rejected = append(rejected, java+" is Java "+major[1])
		}
	}
	return "", fmt.Errorf("running Cassandra %s takes Java %s, but %s: %s",
		cassandra, strings.Join(supported, " or "), strings.Join(rejected, ", "), fix)
}

// javaFlags returns the flags that nodes and nodetool share. They trade peak
// speed for a quick start.
func (c *Cluster) javaFlags() []string {
	flags := []string{
		"-cp", filepath.Join(c.jars, "*"),
		"-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData", "-Xss512k",
		"-XX:+UnlockDiagnosticVMOptions", "-XX:-BytecodeVerificationRemote",
		"-Djava.net.preferIPv4Stack=true",
		"-Djava.io.tmpdir=" + c.workspace.dir,
		"-Dlogback.configurationFile=" + c.path(logConfigFile),
	}
	for module, packages := range map[string][]string{
		"java.base": {
			"java.io", "java.lang", "java.lang.reflect", "java.math", "java.net", "java.nio", "java.util",
			"java.util.concurrent", "java.util.concurrent.atomic", "jdk.internal.misc", "jdk.internal.ref", "sun.nio.ch",
		},
		"java.management":     {"com.sun.jmx.remote.security"},
		"java.management.rmi": {"com.sun.jmx.remote.internal.rmi"},
		"java.rmi":            {"sun.rmi.registry", "sun.rmi.server"},
		"jdk.management":      {"com.sun.management.internal"},
	} {
		for _, name := range packages {
			flags = append(flags, "--add-opens="+module+"/"+name+"=ALL-UNNAMED")
		}
	}
	return flags
}
