package realnode

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"net"
	"slices"
	"sync"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"

	"github.com/gpuwright/gpuwright/internal/lab/pki"
	"github.com/gpuwright/gpuwright/internal/lab/registry"
	"github.com/gpuwright/gpuwright/internal/lab/sim"
	"github.com/gpuwright/gpuwright/internal/lab/toolchain"
)

// Config is what all real nodes of a lab share.
type Config struct {
	// Name is unique on the machine, and names the lab's cgroups.
	Name string
	// Dir and LogDir each get a folder for every node.
	Dir, LogDir string
	Assets      Assets
	// Authority signs the kubelets' certificates.
	Authority *pki.Authority
	// FeatureGates are the kubelets'.
	FeatureGates map[string]bool
	// Brisk shortens the kubelets' intervals.
	Brisk bool
}

// Fleet is the real nodes of one lab. They end with the process.
type Fleet struct {
	Config
	programs        toolchain.Paths
	procFromOutside string
	lastPort        atomic.Int32

	mu    sync.Mutex
	nodes map[string]*node
}

// NewFleet makes the lab's network, on which the API server must then listen.
// The process must come from StartIsolated.
func NewFleet(ctx context.Context, config Config) (_ *Fleet, err error) {
	f := &Fleet{Config: config, nodes: map[string]*node{}}
	if f.procFromOutside, err = enterIsolation(); err != nil {
		return nil, err
	}
	if err := makeBridge(); err != nil {
		return nil, fmt.Errorf("making the lab's network: %w", err)
	}
	if err := f.serveImages(ctx); err != nil {
		return nil, fmt.Errorf("starting the lab's registry: %w", err)
	}
	f.programs, err = buildPrograms(ctx, io.Discard)
	return f, err
}

func (f *Fleet) serveImages(ctx context.Context) error {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", registryAddress)
	if err != nil {
		return err
	}
	go func() {
		slog.Error("The registry has failed", "error", registry.Serve(ctx, listener, registry.Parts{
			ProductArchive: f.Assets.path(productAsset),
			Entrypoint:     f.Assets.path(initAsset),
			Ldconfig:       machineLdconfig(),
			Tools:          slices.Concat(shellTools, mountTools),
			Driver:         f.Assets.Driver,
		}))
	}()
	return nil
}

// Add boots a node and starts its kubelet. Its machine is served until ctx ends.
func (f *Fleet) Add(ctx context.Context, machine *sim.Machine, taints []corev1.Taint) error {
	number := f.lastPort.Add(1)
	if number > maxNodes {
		return fmt.Errorf("a lab holds at most %d real nodes: use virtual ones for more", maxNodes)
	}
	n := &node{machine: machine, taints: taints, fleet: f, port: port(number)}
	if err := machine.Serve(ctx); err != nil {
		return err
	}
	if err := n.start(ctx); err != nil {
		return fmt.Errorf("starting node %s: %w", n.name(), err)
	}
	f.mu.Lock()
	f.nodes[n.name()] = n
	f.mu.Unlock()
	go n.followMachine(ctx)
	go func() {
		if err := machine.RunForeignPlugins(ctx, n.disk(), n.kubeletRoot()); err != nil {
			slog.Error("A foreign plugin has failed", "error", err)
		}
	}()
	return nil
}

// Reboot cuts a node's power and boots it again. Its disk and a partition remain.
func (f *Fleet) Reboot(name string) error {
	return f.change(name, (*node).reboot)
}

// RestartKubelet restarts a node's kubelet, and leaves its pods running.
func (f *Fleet) RestartKubelet(name string) error {
	return f.change(name, func(n *node) error { return errors.Join(n.setKubeletRunning(false), n.setKubeletRunning(true)) })
}

// SetKubeletRunning starts or stops a node's kubelet, and leaves its pods running.
func (f *Fleet) SetKubeletRunning(name string, running bool) error {
	return f.change(name, func(n *node) error { return n.setKubeletRunning(running) })
}

// SetConnected cuts a node off from the API server and the other nodes, or lets it back.
func (f *Fleet) SetConnected(name string, connected bool) error {
	return f.change(name, func(n *node) error {
		n.partitioned = !connected
		return n.port.setConnected(connected)
	})
}

func (f *Fleet) change(name string, change func(*node) error) error {
	f.mu.Lock()
	n, known := f.nodes[name]
	f.mu.Unlock()
	if !known {
		return fmt.Errorf("node %s has not started", name)
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	if err := change(n); err != nil {
		return fmt.Errorf("node %s: %w", name, err)
	}
	return nil
}

func (f *Fleet) kubeletGates() map[string]bool {
	// Two settings of kubelet.yaml need these, which a kubelet of 1.34 has off.
	gates := map[string]bool{"KubeletCrashLoopBackOffMax": true, "KubeletEnsureSecretPulledImages": true}
	maps.Copy(gates, f.FeatureGates)
	return gates
}
