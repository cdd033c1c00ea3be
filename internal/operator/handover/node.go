// Package handover moves one node between NVIDIA's GPU Operator and Gpuwright, as disruptions.
package handover

import (
	"context"
	"errors"
	"strconv"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/predicate"

	"github.com/gpuwright/gpuwright/api/gpuwright/v1alpha1"
	nvidiav1 "github.com/gpuwright/gpuwright/api/nvidia/v1"
	"github.com/gpuwright/gpuwright/internal/cluster"
	"github.com/gpuwright/gpuwright/internal/operator/disrupt"
	"github.com/gpuwright/gpuwright/internal/operator/operand"
	"github.com/gpuwright/gpuwright/internal/policy"
	"github.com/gpuwright/gpuwright/internal/policy/disruption"
	"github.com/gpuwright/gpuwright/internal/policy/migration"
	"github.com/gpuwright/gpuwright/internal/words"
)

const (
	// stopTimeout is for pods to stop, and startTimeout allows for a driver to be built.
	stopTimeout  = 5 * time.Minute
	startTimeout = 30 * time.Minute
)

// OperandCameOrWent passes the events of NVIDIA's DaemonSets that concern every node.
var OperandCameOrWent = predicate.And(
	predicate.Funcs{UpdateFunc: func(event.UpdateEvent) bool { return false }},
	predicate.NewPredicateFuncs(isOperand))

func isOperand(set client.Object) bool {
	_, found := migration.OperandOf(set.(*appsv1.DaemonSet))
	return found
}

const operandField = "operand"

// IndexOperands lets Observe pass over our own DaemonSets.
func IndexOperands(ctx context.Context, indexer client.FieldIndexer) error {
	return indexer.IndexField(ctx, &appsv1.DaemonSet{}, operandField, func(set client.Object) []string { return []string{strconv.FormatBool(isOperand(set))} })
}

// Observe reads the cache, whose own objects the scene then holds.
func Observe(ctx context.Context, c client.Reader, settings operand.Settings) (migration.Scene, error) {
	var sets appsv1.DaemonSetList
	var classes nodev1.RuntimeClassList
	err := errors.Join(
		c.List(ctx, &sets, client.MatchingFields{operandField: "true"}, client.UnsafeDisableDeepCopy),
		c.List(ctx, &classes, client.UnsafeDisableDeepCopy),
	)
	return migration.Scene{Pilot: settings.Pilot, Operands: migration.OperandsOf(sets.Items), Classes: classes.Items}, err
}

// Keeper is what the nodes share.
type Keeper struct {
	Client   client.Client
	Settings operand.Settings
	Runner   *disrupt.Runner
}

// Node is one node during one reconcile.
type Node struct {
	*Keeper
	scene   migration.Scene
	spec    *nvidiav1.ClusterPolicySpec
	object  *corev1.Node
	gpuNode *v1alpha1.GPUNode
	// pods are those of the operator's namespace on the node, and tenants all that are there while it is being emptied.
	pods, tenants []corev1.Pod
}

// Open reads the cache.
func (k *Keeper) Open(ctx context.Context, spec *nvidiav1.ClusterPolicySpec, node *corev1.Node, pods []corev1.Pod) (*Node, error) {
	scene, err := Observe(ctx, k.Client, k.Settings)
	return &Node{Keeper: k, scene: scene, spec: spec, object: node, pods: pods}, err
}

// Found is the Migration that a new GPUNode begins with.
func (n *Node) Found() v1alpha1.Migration { return n.scene.Found(n.object.Labels, n.pods) }

// Released reports whether the node is NVIDIA's alone.
func (n *Node) Released(gpuNode *v1alpha1.GPUNode) bool {
	return n.scene.Released(n.object.Labels, gpuNode)
}

// Label has the last word on the node's labels.
func (n *Node) Label(labels map[string]string, gpuNode *v1alpha1.GPUNode) {
	n.scene.Label(labels, n.object.Labels, gpuNode.Spec)
}

// Advance edits the GPUNode's spec. It returns how soon to call again if no event comes first, or zero.
func (n *Node) Advance(ctx context.Context, gpuNode *v1alpha1.GPUNode) (recheck time.Duration, err error) {
	n.gpuNode = gpuNode
	spec := &gpuNode.Spec
	n.scene.Follow(spec, n.object.Labels, n.pods)
	method := n.method()
	switch {
	case method == nil:
		return 0, nil
	case !spec.Disruption.Active():
		if !method.Wanted() {
			spec.Disruption = nil
		}
		return 0, nil
	}
	if phase := spec.Disruption.Phase; phase == v1alpha1.PhaseWaitingForJobs || phase == v1alpha1.PhaseEvicting {
		if n.tenants, err = n.Runner.Pods(ctx, n.object.Name); err != nil {
			return 0, err
		}
	}
	if err := n.hasten(ctx); err != nil {
		return 0, err
	}
	recheck, err = n.Runner.Advance(ctx, n.object, gpuNode, n.spec.Rollout.Windows, method)
	n.scene.Follow(spec, n.object.Labels, n.pods)
	return recheck, err
}

func (n *Node) method() disrupt.Method {
	switch ptr.Deref(n.gpuNode.Spec.Disruption, v1alpha1.Disruption{}).Kind {
	case v1alpha1.DisruptionTakeover:
		return takeover{n}
	case v1alpha1.DisruptionHandback:
		return handback{n}
	case v1alpha1.DisruptionRuntime:
		return retirement{n}
	default:
		return nil
	}
}

func (n *Node) disruption() *v1alpha1.Disruption { return n.gpuNode.Spec.Disruption }

// Wanted is that of all three methods.
func (n *Node) Wanted() bool { return n.gpuNode.Spec.Migration.Next == n.disruption().Kind }

// evicting is the rules under which only the picked pods go.
func (n *Node) evicting(picks func(*corev1.Pod) bool) disrupt.Rules {
	rules := disrupt.Rules{UpgradeSteps: policy.LayoutSteps(n.spec.Driver.UpgradePolicy.UpgradeSteps), Only: []string{}}
	for i := range n.tenants {
		if pod := &n.tenants[i]; picks(pod) {
			rules.Only = append(rules.Only, cluster.NameOf(pod))
		}
	}
	return rules
}

// hasten cuts short the grace period of a driver pod that is being stopped. Its container
// cannot unload a pinned module and waits to be killed, and until then no GPU container can start.
func (n *Node) hasten(ctx context.Context) error {
	const graceSeconds = 3
	for i := range n.pods {
		if pod := &n.pods[i]; n.disruption().Pins() && disruption.IsDriverPod(pod) && ptr.Deref(pod.DeletionGracePeriodSeconds, 0) > graceSeconds {
			if err := n.Client.Delete(ctx, pod, client.GracePeriodSeconds(graceSeconds), client.Preconditions{UID: &pod.UID}); client.IgnoreNotFound(err) != nil {
				return err
			}
		}
	}
	return nil
}

// awaiting is the step of a phase that waits for pods to stop. A node that has failed keeps its reason.
func (n *Node) awaiting(pods []string) disrupt.Step {
	return n.waiting("Waiting for " + words.Some(pods) + " to stop.")
}

func (n *Node) waiting(message string) disrupt.Step {
	return disrupt.Step{Message: message, Problem: n.disruption().Problem}
}
