package main

import (
	"archive/tar"
	"debug/elf"
	"errors"
	"io"
	"log"
	"net/http/httptest"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"

	"github.com/gpuwright/gpuwright/internal/lab/labtest"
	"github.com/gpuwright/gpuwright/internal/version"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// unpack writes the image's files into one flat folder, and lists their paths.
func unpack(t *testing.T, image v1.Image) (dir string, paths []string) {
	t.Helper()
	dir = t.TempDir()
	archive := tar.NewReader(mutate.Extract(image))
	for {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return dir, paths
		}
		check(t, err)
		paths = append(paths, path.Join("/", header.Name))
		if header.Typeflag == tar.TypeReg {
			content, err := io.ReadAll(archive)
			check(t, err)
			check(t, os.WriteFile(filepath.Join(dir, path.Base(header.Name)), content, header.FileInfo().Mode()))
		}
	}
}

func TestPublishedImage(t *testing.T) {
	labtest.Long(t)
	t.Setenv("DOCKER_CONFIG", t.TempDir())
	server := httptest.NewServer(registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	defer server.Close()
	tag, err := name.NewTag(server.Listener.Addr().String() + "/team/gpuwright:test")
	check(t, err)
	built, err := build(t.Context())
	check(t, err)
	check(t, publish(t.Context(), built, tag, ""))

	pulled, err := remote.Image(tag)
	check(t, err)
	dir, paths := unpack(t, pulled)

	t.Run("runs as a user other than root, and names its version", func(t *testing.T) {
		file, err := pulled.ConfigFile()
		check(t, err)
		if c := file.Config; c.User != "65532:65532" || c.Labels["org.opencontainers.image.version"] != version.Version {
			t.Errorf("configuration is %+v", c)
		}
	})

	t.Run("holds the programs and licences", func(t *testing.T) {
		for _, want := range []string{
			"/usr/bin/gpuwright-operator", "/usr/bin/gpuwright-agent", "/usr/bin/gpuwright-advisor", "/usr/bin/nvidia-cdi-hook",
			"/tmp", "/etc/ssl/certs/ca-certificates.crt",
			"/usr/share/licenses/github.com/gpuwright/gpuwright/LICENSE",
			"/usr/share/licenses/github.com/NVIDIA/nvidia-container-toolkit/LICENSE",
		} {
			if !slices.Contains(paths, want) {
				t.Errorf("%s is missing", want)
			}
		}
	})

	t.Run("holds what the agent and the driver link against", func(t *testing.T) {
		needed := append(importedLibraries(t, filepath.Join(dir, "gpuwright-agent")),
			"libc.so.6", "libm.so.6", "libdl.so.2", "libpthread.so.0", "librt.so.1", "libgcc_s.so.1")
		for _, library := range needed {
			if _, err := os.Stat(filepath.Join(dir, library)); err != nil {
				t.Error(err)
			}
		}
	})

	t.Run("has a hook that runs without a C library", func(t *testing.T) {
		hook := filepath.Join(dir, "nvidia-cdi-hook")
		if libraries := importedLibraries(t, hook); len(libraries) > 0 {
			t.Errorf("the hook needs %v", libraries)
		}
		if output, err := exec.Command(hook, "--version").CombinedOutput(); err != nil {
			t.Errorf("%v: %s", err, output)
		}
	})

	t.Run("is the same in a file", func(t *testing.T) {
		file := filepath.Join(t.TempDir(), "image.tar")
		check(t, publish(t.Context(), built, tag, file))
		saved, err := tarball.ImageFromPath(file, &tag)
		check(t, err)
		got, err := saved.ConfigName()
		check(t, err)
		if want, err := pulled.ConfigName(); got != want {
			t.Errorf("the file has image %s, the registry %s: %v", got, want, err)
		}
	})
}

func importedLibraries(t *testing.T, program string) []string {
	t.Helper()
	file, err := elf.Open(program)
	check(t, err)
	libraries, err := file.ImportedLibraries()
	check(t, errors.Join(err, file.Close()))
	return libraries
}
