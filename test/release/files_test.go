//go:build release

package release

import (
	"bytes"
	"debug/elf"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	cdx "github.com/CycloneDX/cyclonedx-go"
	"github.com/google/go-containerregistry/pkg/v1/layout"

	"github.com/gpuwright/gpuwright/internal/version"
)

// These judge the files, and are not linked in because they would move the product's dependencies.
const (
	validator = "github.com/operator-framework/api/cmd/operator-verify@v0.47.1"
	krew      = "sigs.k8s.io/krew/cmd/krew@v0.4.3"
)

func TestEachFileHasItsChecksum(t *testing.T) {
	u := newUser(t)
	files, err := os.ReadDir(u.dir)
	u.must(err)
	if got := strings.Count(u.sh("sha256sum --check --strict checksums.txt"), ": OK"); got != len(files)-1 {
		t.Errorf("%d of the %d other files have a checksum", got, len(files)-1)
	}
}

func TestKrewInstallsTheCommand(t *testing.T) {
	u := newUser(t).withGo()
	u.env = append(u.env, "KREW_ROOT="+u.dir+"/root", "KREW_NO_UPGRADE_CHECK=1")
	// krew wants a manifest to be named after its plugin.
	u.sh(`go install "$1"; mkdir index; cp krew.yaml index/gpuwright.yaml; krew install --manifest=index/gpuwright.yaml --archive="$2"`, krew, archiveOf("gpuwright"))
	u.expect(u.sh("root/bin/kubectl-gpuwright --help"), "kubectl gpuwright")
}

func TestBundlePassesTheOperatorFrameworksValidators(t *testing.T) {
	u := newUser(t).withGo()
	u.sh(`go install "$1"; mkdir bundle; tar -C bundle -xzf gpuwright-olm-bundle_*`, validator)
	const validate = "operator-verify manifests --operatorhub_validate --object_validate bundle"
	// Its exit status is 0 whatever it finds.
	if findings := u.sh(validate); strings.Contains(findings, "level=error") {
		t.Error(findings)
	} else {
		t.Log(findings)
	}
	u.expect(u.sh("rm bundle/manifests/gpunodes.*; "+validate+" || true"), `Kind=GPUNode\" not found in bundle`)
}

func TestBillOfMaterialsNamesWhatEachProgramHas(t *testing.T) {
	u := newUser(t)
	var bill cdx.BOM
	u.must(cdx.NewBOMDecoder(bytes.NewReader(u.read("sbom.cdx.json")), cdx.BOMFileFormatJSON).Decode(&bill))
	needs := map[string]string{}
	for _, dependency := range *bill.Dependencies {
		needs[filepath.Base(dependency.Ref)] = strings.Join(*dependency.Dependencies, " ")
		for _, id := range *dependency.Dependencies {
			if !slices.ContainsFunc(*bill.Components, func(c cdx.Component) bool { return c.BOMRef == id }) {
				t.Errorf("%s needs %s, which is not listed", dependency.Ref, id)
			}
		}
	}
	u.expect(needs["gpuwright-agent"], "pkg:golang/github.com/NVIDIA/go-nvml@v", "pkg:golang/stdlib@1.")
	u.expect(needs["kube-apiserver"], "pkg:golang/k8s.io/kubernetes@v")
	if strings.Contains(needs["gpuwright-operator"], "prometheus/prometheus") {
		t.Error("the operator is said to have the advisor's modules")
	}
}

func TestImageRunsOnEachArchitecture(t *testing.T) {
	u := newUser(t)
	u.sh("mkdir layout; tar -C layout -xzf gpuwright-image_*")
	outer, err := layout.ImageIndexFromPath(filepath.Join(u.dir, "layout"))
	u.must(err)
	named, err := outer.IndexManifest()
	u.must(err)
	index, err := outer.ImageIndex(named.Manifests[0].Digest)
	u.must(err)
	images, err := index.IndexManifest()
	u.must(err)
	if len(images.Manifests) != 2 {
		described, _ := json.Marshal(images)
		t.Errorf("the index is %s, want two architectures", described)
	}
	for _, descriptor := range images.Manifests {
		image, err := index.Image(descriptor.Digest)
		u.must(err)
		manifest, err := image.Manifest()
		u.must(err)
		root := descriptor.Platform.Architecture
		u.sh(`mkdir "$1"; tar -C "$1" -xzf "layout/blobs/sha256/$2"`, root, manifest.Layers[0].Digest.Hex)
		u.expect(u.sh(`ls "$1/usr/share/licenses"`, root), "chart.js")

		// Under qemu, a library that the image lacks is not found on this machine either.
		runner := map[string]string{"amd64": "qemu-x86_64", "arm64": "qemu-aarch64"}[root] + " -L " + root
		if root == runtime.GOARCH {
			runner = ""
		}
		for _, program := range []string{"gpuwright-operator", "gpuwright-agent", "gpuwright-advisor", "nvidia-cdi-hook"} {
			path := filepath.Join(root, "usr/bin", program)
			file, err := elf.Open(filepath.Join(u.dir, path))
			u.must(err)
			if want := map[string]elf.Machine{"amd64": elf.EM_X86_64, "arm64": elf.EM_AARCH64}[root]; file.Machine != want {
				t.Errorf("%s is for %s", path, file.Machine)
			}
			u.must(file.Close())
			u.expect(u.sh(fmt.Sprintln(runner, path, "--help")), strings.TrimPrefix(program, "nvidia-cdi-"))
		}
	}
	if name := named.Manifests[0].Annotations["org.opencontainers.image.ref.name"]; name != version.Version {
		t.Errorf("the image's tag is %q", name)
	}
}
