package mongod

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
)

// BinaryVariable is the environment variable that names the mongod to use.
const BinaryVariable = "ACTORVIEW_MONGOD"

// Find returns the path of a mongod: the one that BinaryVariable names, else
// the one on PATH, else the one in the user's cache. When there is none, it
// installs one into the cache, and reports on that to progress, which may be nil.
func Find(ctx context.Context, progress io.Writer) (string, error) {
	if named := os.Getenv(BinaryVariable); named != "" {
		path, err := exec.LookPath(named)
		if err != nil {
			return "", fmt.Errorf("%s must name a mongod program, or be unset: %w", BinaryVariable, err)
		}
		return path, nil
	}
	if path, err := exec.LookPath("mongod"); err == nil {
		return path, nil
	}

	userCache, err := os.UserCacheDir()
	if err != nil {
		return "", fmt.Errorf("no mongod is on PATH and there is no cache to install one in; set %s to its path: %w", BinaryVariable, err)
	}
	cached := installation{prefix: filepath.Join(userCache, "actorview", "mongodb-"+installedVersion)}
	if progress == nil {
		progress = io.Discard
	}
	if err := cached.ensure(ctx, progress); err != nil {
		return "", err
	}
	return cached.binary(), nil
}
