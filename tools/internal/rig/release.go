package rig

import (
	"archive/zip"
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// LastRelease is the commit that clusters are upgraded from.
const LastRelease = "feee6543822dbbf7f390dcdf3034defc1ee0ef87"

// ErrNoHistory means a shallow clone, or source without git.
var ErrNoHistory = errors.New("the git history lacks the last release; get it with `git fetch --unshallow`, or make a full clone")

// BuildWeirMQ compiles the broker into dir and returns the binary's path.
// The working directory must be inside the module.
func BuildWeirMQ(ctx context.Context, dir string) (string, error) { return build(ctx, "", dir) }

// BuildLastRelease is [BuildWeirMQ] for the source of [LastRelease].
func BuildLastRelease(ctx context.Context, dir string) (string, error) {
	root, err := exec.CommandContext(ctx, "git", "rev-parse", "--show-toplevel").Output()
	if err != nil || exec.CommandContext(ctx, "git", "cat-file", "-e", LastRelease).Run() != nil {
		return "", ErrNoHistory
	}
	archive, err := exec.CommandContext(ctx, "git", "-C", strings.TrimSpace(string(root)), "archive", "--format=zip", LastRelease).Output()
	if err != nil {
		return "", fmt.Errorf("git archive: %w", err)
	}
	files, err := zip.NewReader(bytes.NewReader(archive), int64(len(archive)))
	if err != nil {
		return "", err
	}
	source := filepath.Join(dir, "source")
	if err := os.CopyFS(source, files); err != nil {
		return "", err
	}
	return build(ctx, source, dir)
}

func build(ctx context.Context, source, dir string) (string, error) {
	binary := filepath.Join(dir, "weirmq")
	compiler := exec.CommandContext(ctx, "go", "build", "-ldflags=-w", "-o", binary, "github.com/weirmq/weirmq/cmd/weirmq")
	compiler.Dir = source
	if out, err := compiler.CombinedOutput(); err != nil {
		return "", fmt.Errorf("building weirmq, which works only inside a clone: %w\n%s", err, out)
	}
	return binary, nil
}
