// Package admission decides when a call may start: now, after a wait, or not at all.
package admission
