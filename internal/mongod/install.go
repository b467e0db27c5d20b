package mongod

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"time"

	"github.com/gofrs/flock"
)

const (
	installedVersion = "8.3.7"
	condaPackage     = "mongodb=" + installedVersion

	installByHand = "install MongoDB 6.0 or later, and put its mongod on PATH or set " + BinaryVariable + " to its path"
)

// An installation is a conda environment that holds MongoDB. Such an
// environment cannot be moved into place once it is whole, so a marker file
// beside it says that it is not whole yet.
type installation struct {
	prefix string
}

func (in installation) binary() string {
	if runtime.GOOS == "windows" {
		return filepath.Join(in.prefix, "Library", "bin", "mongod.exe")
	}
	return filepath.Join(in.prefix, "bin", "mongod")
}

func (in installation) incompleteMarker() string { return in.prefix + ".incomplete" }

// complete needs no lock: the marker is written before the binary, and is
// looked for after it.
func (in installation) complete() bool {
	if _, err := os.Stat(in.binary()); err != nil {
		return false
	}
	_, err := os.Stat(in.incompleteMarker())
	return errors.Is(err, fs.ErrNotExist)
}

// ensure installs MongoDB unless it is there. Of several processes that call
// it at once, one installs and the others wait.
func (in installation) ensure(ctx context.Context, progress io.Writer) error {
	if in.complete() {
		return nil
	}
	installer, err := findInstaller()
	if err != nil {
		return err
	}
	lock, err := in.lock(ctx, progress)
	if err != nil {
		return fmt.Errorf("install %s: %w", condaPackage, err)
	}
	defer func() { _ = lock.Unlock() }()
	if in.complete() {
		return nil
	}

	_, _ = fmt.Fprintf(progress, "No mongod found. Installing conda-forge's %s into %s; this happens once.\n", condaPackage, in.prefix)
	if err := in.install(ctx, installer, progress); err != nil {
		return fmt.Errorf("%s could not install %s (%w): try again, or %s", filepath.Base(installer), condaPackage, err, installByHand)
	}
	return nil
}

func (in installation) lock(ctx context.Context, progress io.Writer) (*flock.Flock, error) {
	if err := os.MkdirAll(filepath.Dir(in.prefix), 0o750); err != nil {
		return nil, err
	}
	lock := flock.New(in.prefix + ".lock")
	locked, err := lock.TryLock()
	if err == nil && !locked {
		_, _ = fmt.Fprintf(progress, "Waiting for another process to install %s.\n", condaPackage)
		_, err = lock.TryLockContext(ctx, 100*time.Millisecond)
	}
	return lock, err
}

func (in installation) install(ctx context.Context, installer string, progress io.Writer) error {
	if err := os.WriteFile(in.incompleteMarker(), nil, 0o600); err != nil {
		return err
	}
	// An interrupted install may have left any part of the environment.
	if err := os.RemoveAll(in.prefix); err != nil {
		return err
	}

	cmd := exec.CommandContext(ctx, installer,
		"create", "--yes", "--prefix", in.prefix, "--override-channels", "--channel", "conda-forge", condaPackage)
	cmd.Stdout, cmd.Stderr = progress, progress
	cmd.WaitDelay = time.Second
	installing, err := startChild(cmd)
	if err != nil {
		return err
	}
	<-installing.exited
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if installing.err != nil {
		return installing.err
	}
	if _, err := os.Stat(in.binary()); err != nil {
		return err
	}
	return os.Remove(in.incompleteMarker())
}

func findInstaller() (string, error) {
	for _, name := range []string{"micromamba", "mamba", "conda"} {
		if path, err := exec.LookPath(name); err == nil {
			return path, nil
		}
	}
	return "", fmt.Errorf("no mongod found: %s; or put micromamba, mamba or conda on PATH, and conda-forge's %s is installed for you",
		installByHand, condaPackage)
}
