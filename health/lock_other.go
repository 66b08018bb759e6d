//go:build !unix || aix || solaris

package health

import (
	"errors"
	"os"
)

const openSafely = os.O_RDONLY

func lockFile(*os.File) error { return errors.New("this system has no flock") }

func isLocked(*os.File) bool { return false }
