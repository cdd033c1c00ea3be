// Package driverpod looks after the driver of one node: it gives the node its
// first build, changes the build as a disruption, and says what keeps the pod from running.
package driverpod

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpuwright/gpuwright/api/gpuwright/v1alpha1"
	nvidiav1 "github.com/gpuwright/gpuwright/api/nvidia/v1"
	"github.com/gpuwright/gpuwright/internal/operator/disrupt"
	"github.com/gpuwright/gpuwright/internal/operator/operand"
	"github.com/gpuwright/gpuwright/internal/operator/parsed"
	"github.com/gpuwright/gpuwright/internal/operator/placement"
	"github.com/gpuwright/gpuwright/internal/policy/driver"
)

// Keeper is what the nodes share.
type Keeper struct {
	Client    client.Client
	Settings  operand.Settings
	Diagnoser *placement.Diagnoser
	Runner    *disrupt.Runner

	// last is read by all nodes at once, and changed by none.
	last parsed.Last[*driver.Ledger]
}

// Node is one node's driver during one reconcile.
type Node struct {
	*Keeper
	driver.Node
	spec     *nvidiav1.ClusterPolicySpec
	ledger   *driver.Ledger
	decision driver.Decision
	// pods are the operator's own on the node, those that are being deleted too.
	pods []corev1.Pod
	// pulling names the pull pods that this reconcile has asked for.
	pulling sets.Set[string]
}

// Open reads the cache. Advance edits gpuNode, and the other methods go by it as it then is.
func (k *Keeper) Open(ctx context.Context, spec *nvidiav1.ClusterPolicySpec, node *corev1.Node, gpuNode *v1alpha1.GPUNode, pods []corev1.Pod) (*Node, error) {
	stored, err := StoredLedger(ctx, k.Client, k.Settings.Namespace)
	if err != nil {
		return nil, err
	}
	ledger, err := k.last.Get(stored.Data[driver.LedgerKey], func() (*driver.Ledger, error) { return driver.ReadLedger(stored) })
	if err != nil {
		return nil, err
	}
	n := &Node{Keeper: k, Node: driver.NewNode(node, gpuNode, pods), spec: spec, ledger: ledger, pods: pods, pulling: sets.New[string]()}
	n.decision = ledger.Decide(n.Node)
	return n, nil
}

// StoredLedger is empty if there is none. It is the cache's own, and must not be changed.
func StoredLedger(ctx context.Context, c client.Reader, namespace string) (*corev1.ConfigMap, error) {
	stored := &corev1.ConfigMap{}
	return stored, client.IgnoreNotFound(c.Get(ctx, client.ObjectKey{Namespace: namespace, Name: driver.LedgerName}, stored, client.UnsafeDisableDeepCopy))
}

// Advance returns how soon to call again if no event comes first, or zero.
func (n *Node) Advance(ctx context.Context) (recheck time.Duration, err error) {
	spec := &n.GPUNode.Spec
	switch disruption := spec.Disruption; {
	case len(n.ledger.Entries) == 0:
	case !disruption.Is(v1alpha1.DisruptionDriver):
		spec.Driver = n.decision.Assignment
		// A postponed change is forgotten once the node has another ahead of it, or none.
		if disruption != nil && disruption.Kind == v1alpha1.DisruptionDriver && !(change{n}).Wanted() {
			spec.Disruption = nil
		}
	default:
		recheck, err = n.Runner.Advance(ctx, n.Object, n.GPUNode, n.spec.Rollout.Windows, change{n})
	}
	n.Node = driver.NewNode(n.Object, n.GPUNode, n.pods)
	n.decision = n.ledger.Decide(n.Node)
	return recheck, err
}

// Label edits the node's labels.
func (n *Node) Label(labels map[string]string) { n.Node.Label(labels, n.decision) }
