package realnode

import (
	"bytes"
	"context"
	"embed"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os/exec"
	"path"
	"slices"
	"text/template"

	"github.com/gpuwright/gpuwright/internal/image/filetree"
	"github.com/gpuwright/gpuwright/internal/lab/nodeinit"
	"github.com/gpuwright/gpuwright/internal/lab/pki"
	"github.com/gpuwright/gpuwright/internal/lab/registry"
	"github.com/gpuwright/gpuwright/internal/lab/sim"
	"github.com/gpuwright/gpuwright/internal/lab/toolchain"
)

const imageDir = "/usr/share/lab/images"

// mountTools are run by the kubelet and by the driver's container.
var mountTools = []string{"mount", "umount"}

//go:embed etc
var etc embed.FS

var templates = template.Must(template.ParseFS(etc, "etc/*"))

// install writes the node's root file system.
func (n *node) install(ctx context.Context) error {
	files := filetree.New()
	files.Dir("/var/lib", "/var/log", "/run", "/usr/src")
	if n.hardware().Has(sim.RHEL) {
		files.Dir("/etc/yum.repos.d")
	}
	// The links are relative, so that they also hold when read from outside.
	files.Link("/var/run", "../run")
	files.Link("/etc/mtab", "../proc/self/mounts")
	if err := errors.Join(n.addPrograms(ctx, files), n.addIdentity(files), n.addConfiguration(files)); err != nil {
		return err
	}
	if err := files.WriteDir(n.disk()); err != nil {
		return err
	}
	if err := n.machine.InstallDriver(n.disk(), n.fleet.Assets.Driver); err != nil {
		return err
	}
	if output, err := exec.CommandContext(ctx, n.disk()+n.hardware().Ldconfig(), "-r", n.disk()).CombinedOutput(); err != nil {
		return fmt.Errorf("ldconfig: %w: %s", err, output)
	}
	return nil
}

func (n *node) addPrograms(ctx context.Context, files *filetree.Tree) error {
	runc, err := toolchain.Runc()
	if err != nil {
		return err
	}
	assets := n.fleet.Assets
	tools := slices.Clone(mountTools)
	if !n.hardware().Has(sim.Immutable) {
		tools = append(tools, shellTools...)
	}
	copies := map[string]string{
		nodeinit.InitPath:       assets.path(initAsset),
		nodeinit.RealRuncPath:   runc,
		n.hardware().Ldconfig(): machineLdconfig(),
	}
	if n.hardware().Has(sim.Toolkit) {
		copies["/usr/bin/"+toolkitRuntimeAsset] = assets.path(toolkitRuntimeAsset)
		copies["/usr/bin/"+toolkitHookAsset] = assets.path(toolkitHookAsset)
	}
	for name, source := range copies {
		if err := files.Program(ctx, name, source); err != nil {
			return err
		}
	}
	// A kubelet that was not built here may need some.
	if err := files.LibrariesOf(ctx, n.fleet.programs[toolchain.Kubelet]); err != nil {
		return err
	}
	files.Link(nodeinit.RuncPath, "../sbin/"+path.Base(nodeinit.InitPath))
	files.File("/etc/ld.so.conf", []byte(n.hardware().LibraryDir()+"\n"))
	return errors.Join(files.Tools(ctx, tools...), files.CRuntime(ctx))
}

// machineLdconfig sees through Ubuntu's ldconfig, which is a shell script.
func machineLdconfig() string {
	if path, err := exec.LookPath("/sbin/ldconfig.real"); err == nil {
		return path
	}
	return "/sbin/ldconfig"
}

func (n *node) addIdentity(files *filetree.Tree) error {
	authority := n.fleet.Authority
	pair, err := authority.Issue(pki.Identity{
		User: "system:node:" + n.name(), Groups: []string{"system:nodes"}, Addresses: []net.IP{n.port.address()},
	})
	if err != nil {
		return err
	}
	kubeconfig, err := authority.Kubeconfig("https://"+gateway.String(), pair)
	if err != nil {
		return err
	}
	files.File("/etc/kubernetes/kubeconfig", kubeconfig)
	files.File("/etc/kubernetes/ca.crt", authority.CertPEM)
	files.File("/etc/kubernetes/kubelet.crt", pair.Cert)
	files.File("/etc/kubernetes/kubelet.key", pair.Key)
	files.File("/etc/machine-id", fmt.Appendf(nil, "%032x\n", n.port))
	files.File("/etc/hosts", fmt.Appendf(nil, "127.0.0.1 localhost\n%s %s\n", n.port.address(), n.name()))
	files.File("/etc/resolv.conf", nil)
	files.File("/etc/passwd", []byte("root:x:0:0::/:/bin/sh\n"))
	files.File("/etc/group", []byte("root:x:0:\n"))
	files.File("/etc/os-release", []byte(n.hardware().OS().Release()))
	return nil
}

func (n *node) addConfiguration(files *filetree.Tree) error {
	taints, err := json.Marshal(n.taints)
	if err != nil {
		return err
	}
	values := struct {
		PauseImage, Gateway, Registry, PodRange, Taints string
		Toolkit                                         bool
		FeatureGates                                    map[string]bool
		Brisk                                           bool
	}{pauseImage, gateway.String(), registryAddress, n.port.podRange().String(), string(taints), n.hardware().Has(sim.Toolkit), n.fleet.kubeletGates(), n.fleet.Brisk}
	const containerdConfig = "/etc/containerd/config.toml"
	sources := map[string]string{
		containerdConfig:                 "containerd.toml",
		"/etc/kubernetes/kubelet.yaml":   "kubelet.yaml",
		"/etc/cni/net.d/10-lab.conflist": "cni.json",
	}
	for _, host := range registry.Hosts {
		sources["/etc/containerd/certs.d/"+host+"/hosts.toml"] = "hosts.toml"
	}
	if values.Toolkit {
		sources["/etc/nvidia-container-runtime/config.toml"] = "toolkit.toml"
	}
	if n.hardware().Has(sim.CDIOff) {
		sources[containerdConfig] = "containerd-v2.toml"
	}
	for target, name := range sources {
		var content bytes.Buffer
		if err := templates.ExecuteTemplate(&content, name, values); err != nil {
			return err
		}
		files.File(target, content.Bytes())
	}
	return nil
}

// sharedFiles are the large files that all nodes have in common.
func (f *Fleet) sharedFiles() []nodeinit.Mount {
	var mounts []nodeinit.Mount
	for program, dir := range programs {
		mounts = append(mounts, nodeinit.Mount{Source: f.programs[program], Target: path.Join(dir, program.Name)})
	}
	for _, archive := range imageAssets {
		mounts = append(mounts, nodeinit.Mount{Source: f.Assets.path(archive), Target: path.Join(imageDir, archive)})
	}
	return mounts
}
