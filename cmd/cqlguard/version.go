package main

import (
	"runtime/debug"
	"strings"
)

// version is what Go stamped into the binary: a release, or else the commit that was built.
func version() string {
	info, ok := debug.ReadBuildInfo()
	if !ok {
		return "unknown"
	}
	parts := []string{strings.Trim(info.Main.Version, "()")}
	for _, s := range info.Settings {
		switch {
		case s.Key == "vcs.revision":
			parts = append(parts, "commit "+s.Value[:min(len(s.Value), 12)])
		case s.Key == "vcs.modified" && s.Value == "true":
			parts = append(parts, "with local changes")
		}
	}
	return strings.Join(append(parts, info.GoVersion), ", ")
}
