package cluster

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
)

// ErrBusy means that another cluster holds this machine's fixed addresses.
var ErrBusy = errors.New("another cluster is running on this machine: stop it with `make cluster-down`, or let the test or demo that owns it finish")

// workspace is the right to run a cluster, and a directory for its files.
type workspace struct {
	cache, dir string
	lock       *os.File
	janitor    *exec.Cmd
	lifeline   io.Closer
}

// janitorScript removes $1 once its input closes, which the kernel sees to
// however this program ends. It tries again because dying nodes still write.
const janitorScript = `read _; for try in 1 2 3 4 5; do rm -rf -- "$1" && exit; sleep 1; done; exit 1`

// Sweep removes the files of clusters that are no longer running, as Start does.
// It returns ErrBusy if one is.
func Sweep() error {
	w, err := claimWorkspace()
	if err != nil {
		return err
	}
	return w.release()
}

func cacheDir() (string, error) {
	userCache, err := os.UserCacheDir()
	return filepath.Join(userCache, "cqlguard"), err
}

func claimWorkspace() (*workspace, error) {
	cache, err := cacheDir()
	if err != nil {
		return nil, err
	}
	w := &workspace{cache: cache}
	runs := filepath.Join(w.cache, "runs")
	if err := os.MkdirAll(runs, 0o755); err != nil {
		return nil, err
	}
	if w.lock, err = lock(filepath.Join(w.cache, "cluster.lock")); err != nil {
		return nil, err
	}
	if err := w.populate(runs); err != nil {
		w.lock.Close()
		return nil, err
	}
	return w, nil
}

func lock(path string) (*os.File, error) {
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o644)
	if err != nil {
		return nil, err
	}
	err = syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
	if errors.Is(err, syscall.EWOULDBLOCK) {
		owner, _ := io.ReadAll(file) // only a hint
		err = fmt.Errorf("%w (%s)", ErrBusy, owner)
	}
	if err == nil {
		err = os.WriteFile(path, fmt.Appendf(nil, "%s, process %d", filepath.Base(os.Args[0]), os.Getpid()), 0o644)
	}
	if err != nil {
		file.Close()
		return nil, err
	}
	return file, nil
}

func (w *workspace) populate(runs string) error {
	stale, err := os.ReadDir(runs)
	if err != nil {
		return err
	}
	for _, entry := range stale {
		if err := os.RemoveAll(filepath.Join(runs, entry.Name())); err != nil {
			return err
		}
	}
	// The name is new each time, or the last run's janitor could remove it.
	if w.dir, err = os.MkdirTemp(runs, ""); err != nil {
		return err
	}
	w.janitor = exec.Command("/bin/sh", "-c", janitorScript, "cqlguard-janitor", w.dir)
	w.janitor.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if w.lifeline, err = w.janitor.StdinPipe(); err != nil {
		return err
	}
	return w.janitor.Start()
}

func (w *workspace) release() error {
	defer w.lock.Close()
	w.lifeline.Close()
	if err := w.janitor.Wait(); err != nil {
		return fmt.Errorf("remove %s: %w", w.dir, err)
	}
	return nil
}
