package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"
)

// checkDashboard wants a number from each query of each panel, and counts the queries.
func checkDashboard(ctx context.Context, prom *prometheus, path string, since time.Time) (queries int, err error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return 0, err
	}
	var dashboard struct {
		Panels []struct {
			Title   string
			Targets []struct{ Expr string }
		}
	}
	if err := json.Unmarshal(text, &dashboard); err != nil {
		return 0, fmt.Errorf("%s: %w", path, err)
	}
	variables := strings.NewReplacer("$job", ".+", "$instance", ".+", "$__rate_interval", "5s")
	var errs []error
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			queries++
			result, err := prom.queryRange(ctx, variables.Replace(target.Expr), since)
			if err == nil && !slices.ContainsFunc(result, hasNumber) {
				err = fmt.Errorf("panel %q has no data for %s", panel.Title, target.Expr)
			}
			errs = append(errs, err)
		}
	}
	return queries, errors.Join(errs...)
}

func hasNumber(s series) bool {
	return slices.ContainsFunc(s.Values, func(v [2]any) bool { return v[1] != "NaN" })
}
