// Package labtest starts labs for tests. A lab that it starts ends with the
// test process, even one that is killed.
package labtest

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/gofrs/flock"

	"github.com/gpuwright/gpuwright/internal/image"
	"github.com/gpuwright/gpuwright/internal/lab"
	"github.com/gpuwright/gpuwright/internal/lab/realnode"
	"github.com/gpuwright/gpuwright/internal/lab/toolchain"
)

// requireRealVariable, set to 1, turns a skip for want of real nodes into a failure.
const requireRealVariable = "GPUWRIGHT_REQUIRE_REAL"

// RequireReal skips a test on a machine that cannot run real nodes, or fails it
// where GPUWRIGHT_REQUIRE_REAL is 1.
func RequireReal(t testing.TB) {
	t.Helper()
	switch err := CheckReal(); {
	case err == nil:
	case os.Getenv(requireRealVariable) == "1":
		t.Fatalf("%s is 1, but %v", requireRealVariable, err)
	default:
		t.Skipf("skipped: %v", err)
	}
}

// Long leaves a test to make test-all. It is for one that takes a minute of a lab's time, where a shorter one covers the main path.
func Long(t testing.TB) {
	t.Helper()
	if testing.Short() {
		t.Skip("skipped: it is long, and make test-all runs it")
	}
}

// CheckReal says what this machine lacks to run real nodes.
func CheckReal() error { return realnode.Check() }

// Binary builds gpuwright-lab from the checkout, and returns its path.
func Binary(ctx context.Context) (_ string, err error) {
	checkout, err := image.FindCheckout(ctx)
	if err != nil {
		return "", err
	}
	cache, err := toolchain.CacheDir()
	if err != nil {
		return "", err
	}
	// Each checkout has its own, so that no test runs another's.
	dir := filepath.Join(cache, "tests", string(checkout))
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return "", err
	}
	lock := flock.New(filepath.Join(dir, "lock"))
	if _, err := lock.TryLockContext(ctx, 100*time.Millisecond); err != nil {
		return "", err
	}
	defer func() { err = errors.Join(err, lock.Unlock()) }()
	return filepath.Join(dir, lab.Program), checkout.Compile(ctx, dir, "./cmd/"+lab.Program)
}

// Up is lab.Up for a TestMain, or for a lab that tests share. It fills in Dir,
// Binary and Tethered, and reports progress on standard error. The advisor is
// left out, for the sake of time, unless Set has cost.enabled=true.
func Up(ctx context.Context, options lab.Options) (_ *lab.Lab, err error) {
	if options.Binary, err = Binary(ctx); err != nil {
		return nil, err
	}
	if options.Dir == "" {
		if options.Dir, err = os.MkdirTemp("", "gpuwright-test-"); err != nil {
			return nil, err
		}
	}
	options.Set = append([]string{"cost.enabled=false"}, options.Set...)
	options.Tethered, options.Progress = true, os.Stderr
	return lab.Up(ctx, options)
}

// Start is Up for one test, with RequireReal where the lab is real.
func Start(t testing.TB, options lab.Options) *lab.Lab {
	t.Helper()
	if options.Real {
		RequireReal(t)
	}
	l, err := Up(t.Context(), options)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := l.Down(); err != nil {
			t.Error(err)
		}
	})
	return l
}
