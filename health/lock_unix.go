//go:build unix && !aix && !solaris

package health

import (
	"os"
	"syscall"
)

// openSafely neither follows a link nor waits on a pipe that took a file's place.
const openSafely = os.O_RDONLY | syscall.O_NOFOLLOW | syscall.O_NONBLOCK

// lockFile locks file until it is closed.
func lockFile(file *os.File) error {
	return os.NewSyscallError("flock", syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB))
}

// isLocked reports whether some process holds file.
func isLocked(file *os.File) bool {
	return syscall.Flock(int(file.Fd()), syscall.LOCK_SH|syscall.LOCK_NB) != nil
}
