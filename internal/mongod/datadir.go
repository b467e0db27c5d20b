package mongod

import (
	"errors"
	"os"
	"path/filepath"

	"github.com/gofrs/flock"
)

const dataDirPattern = "actorview-mongod-*"

// A dataDir is the temporary directory of one server. The process that made it
// holds a lock in it, so a directory whose lock is free was left by a process
// that was killed.
type dataDir struct {
	path  string
	owner *flock.Flock
}

func dataDirAt(path string) dataDir {
	return dataDir{path: path, owner: flock.New(filepath.Join(path, "owner.lock"))}
}

func newDataDir() (dataDir, error) {
	path, err := os.MkdirTemp("", dataDirPattern)
	if err != nil {
		return dataDir{}, err
	}
	dir := dataDirAt(path)
	if err := dir.owner.Lock(); err != nil {
		return dataDir{}, errors.Join(err, os.RemoveAll(path))
	}
	return dir, nil
}

func (d dataDir) logPath() string { return filepath.Join(d.path, "mongod.log") }

func (d dataDir) keyPath() string { return filepath.Join(d.path, "member.key") }

func (d dataDir) remove() error {
	return errors.Join(d.owner.Unlock(), os.RemoveAll(d.path))
}

// removeAbandonedDataDirs frees the few hundred megabytes that each killed or
// panicking process leaves. What it cannot remove stays for the next call.
func removeAbandonedDataDirs() {
	paths, _ := filepath.Glob(filepath.Join(os.TempDir(), dataDirPattern))
	for _, path := range paths {
		dir := dataDirAt(path)
		// With no log yet, its owner may be about to take the lock.
		if _, err := os.Stat(dir.logPath()); err != nil {
			continue
		}
		if abandoned, _ := dir.owner.TryLock(); abandoned {
			_ = dir.remove()
		}
	}
}
