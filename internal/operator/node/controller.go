// Package node is the controller of single nodes. It tells GPU nodes from the
// others, and keeps each one's GPUNode, driver, labels and taints in line with
// the accepted policy and the agent's report.
package node

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpuwright/gpuwright/api/gpuwright/v1alpha1"
	nvidiav1 "github.com/gpuwright/gpuwright/api/nvidia/v1"
	"github.com/gpuwright/gpuwright/internal/cluster"
	"github.com/gpuwright/gpuwright/internal/operator/accepted"
	"github.com/gpuwright/gpuwright/internal/operator/disrupt"
	"github.com/gpuwright/gpuwright/internal/operator/driverpod"
	"github.com/gpuwright/gpuwright/internal/operator/handover"
	"github.com/gpuwright/gpuwright/internal/operator/operand"
	"github.com/gpuwright/gpuwright/internal/operator/placement"
	"github.com/gpuwright/gpuwright/internal/policy"
	"github.com/gpuwright/gpuwright/internal/policy/migration"
	"github.com/gpuwright/gpuwright/internal/uninstall"
)

type reconciler struct {
	client    client.Client
	settings  operand.Settings
	diagnoser *placement.Diagnoser
	drivers   *driverpod.Keeper
	handovers *handover.Keeper
	files     accepted.Files
}

func (r *reconciler) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	result, err := r.reconcile(ctx, request.Name)
	// The event that brings the cache up to date mostly comes sooner, but may be one that is filtered out.
	if errors.Is(err, errBehind) || apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) {
		return ctrl.Result{RequeueAfter: placement.Recheck}, nil
	}
	return result, client.IgnoreNotFound(err)
}

func (r *reconciler) reconcile(ctx context.Context, name string) (ctrl.Result, error) {
	spec, err := accepted.Load(ctx, r.client, r.settings.Namespace)
	if spec == nil {
		return ctrl.Result{}, err
	}
	// These two share their parts with the cache.
	node := &corev1.Node{}
	if err := r.client.Get(ctx, client.ObjectKey{Name: name}, node, client.UnsafeDisableDeepCopy); err != nil {
		return ctrl.Result{}, err
	}
	gpuNode := &v1alpha1.GPUNode{}
	if err := r.client.Get(ctx, client.ObjectKey{Name: name}, gpuNode, client.UnsafeDisableDeepCopy); apierrors.IsNotFound(err) {
		gpuNode = nil
	} else if err != nil {
		return ctrl.Result{}, err
	}
	pods, err := r.diagnoser.Pods(ctx, name)
	if err != nil {
		return ctrl.Result{}, err
	}
	if r.settings.Pilot {
		if gpuNode == nil && !migration.InPilot(node.Labels) {
			return ctrl.Result{}, nil
		}
		return r.reconcileGPUNode(ctx, spec, node, gpuNode, pods)
	}

	switch classify(node, gpuNode, placement.PodOf(operand.ComponentScout, pods)) {
	case hasGPUs:
		return r.reconcileGPUNode(ctx, spec, node, gpuNode, pods)
	case hasNoGPU:
		// The label comes first, as it is what keeps a stale hint from bringing the agent back.
		err := r.patchNode(ctx, node, policy.CPUNodeLabels(node.Labels, node.Status.NodeInfo.BootID), disrupt.Taints(node.Spec.Taints, nil))
		if err == nil && gpuNode != nil {
			err = r.client.Delete(ctx, gpuNode)
		}
		return ctrl.Result{}, err
	default:
		if _, stale := node.Labels[v1alpha1.LabelScouted]; !stale {
			return ctrl.Result{}, nil
		}
		labels := maps.Clone(node.Labels)
		delete(labels, v1alpha1.LabelScouted)
		return ctrl.Result{}, r.patchNode(ctx, node, labels, node.Spec.Taints)
	}
}

func (r *reconciler) reconcileGPUNode(ctx context.Context, spec *nvidiav1.ClusterPolicySpec, node *corev1.Node, stored *v1alpha1.GPUNode, pods []corev1.Pod) (ctrl.Result, error) {
	owners := []metav1.OwnerReference{{APIVersion: "v1", Kind: "Node", Name: node.Name, UID: node.UID}}
	files, err := r.files.Load(ctx, r.client, r.settings.Namespace, spec)
	if err != nil {
		return ctrl.Result{}, err
	}
	hands, err := r.handovers.Open(ctx, spec, node, pods)
	if err != nil {
		return ctrl.Result{}, err
	}
	if stored == nil {
		found := v1alpha1.GPUNodeSpec{Migration: hands.Found()}
		stored = &v1alpha1.GPUNode{ObjectMeta: metav1.ObjectMeta{Name: node.Name, OwnerReferences: owners}, Spec: policy.Update(found, spec, files, node.Labels)}
		policy.ObservePlugin(stored, node)
		if err := r.client.Create(ctx, stored); err != nil {
			return ctrl.Result{}, err
		}
	}
	gpuNode := stored.DeepCopy()
	handsRecheck, err := hands.Advance(ctx, gpuNode)
	if err != nil {
		return ctrl.Result{}, err
	}
	if hands.Released(gpuNode) {
		return ctrl.Result{}, r.release(ctx, node, stored)
	}
	labels := policy.WithDefaultMIGConfig(spec, node.Labels, gpuNode)
	gpuNode.OwnerReferences, gpuNode.Spec = owners, policy.Update(gpuNode.Spec, spec, files, labels)
	policy.ObservePlugin(gpuNode, node)
	driver, err := r.drivers.Open(ctx, spec, node, gpuNode, pods)
	if err != nil {
		return ctrl.Result{}, err
	}
	driverRecheck, err := driver.Advance(ctx)
	if err != nil {
		return ctrl.Result{}, err
	}
	ownRecheck, err := r.advanceOwn(ctx, spec, node, gpuNode)
	if err != nil {
		return ctrl.Result{}, err
	}
	migration.FollowDriver(&gpuNode.Spec)
	// Labels and taints follow from the spec, so that is stored first.
	if !equality.Semantic.DeepEqual(&stored.Spec, &gpuNode.Spec) || !equality.Semantic.DeepEqual(stored.OwnerReferences, owners) {
		if err := r.client.Patch(ctx, gpuNode, client.MergeFromWithOptions(stored, client.MergeFromWithOptimisticLock{})); err != nil {
			return ctrl.Result{}, err
		}
	}

	held := policy.AwaitsDefaultMIGConfig(node.Labels, gpuNode)
	if held {
		labels = node.Labels
	}
	labels, taints := migration.Unyielded(labels), disrupt.Taints(node.Spec.Taints, gpuNode.Spec.Disruption)
	if !gpuNode.Spec.Migration.Plugins || gpuNode.Spec.LeftAlone != nil && !r.settings.Pilot {
		if !held {
			labels = policy.GPUNodeLabels(spec, labels, gpuNode, time.Now())
		}
		driver.Label(labels)
	}
	hands.Label(labels, gpuNode)
	if policy.Serving(node, gpuNode) {
		taints = slices.DeleteFunc(slices.Clone(taints), func(taint corev1.Taint) bool { return taint.Key == v1alpha1.TaintNotReady })
	}
	if err := r.patchNode(ctx, node, labels, taints); err != nil {
		return ctrl.Result{}, err
	}

	conditions := ownConditions(gpuNode)
	agentRecheck, agentErr := r.reportAgent(ctx, node, gpuNode, placement.PodOf(operand.ComponentAgent, pods), &conditions)
	podRecheck, podErr := driver.Report(ctx, &conditions)
	startupLeft, startupErr := r.reportToNode(ctx, spec.Health, node, gpuNode)
	retiredLeft, retiredErr := r.removeRetired(ctx, node, gpuNode)
	if err := errors.Join(agentErr, podErr, startupErr, retiredErr, r.writeConditions(ctx, gpuNode, conditions)); err != nil {
		return ctrl.Result{}, err
	}
	return ctrl.Result{RequeueAfter: soonest(handsRecheck, driverRecheck, ownRecheck, retiredLeft, agentRecheck, podRecheck, startupLeft)}, driver.Sweep(ctx)
}

// release forgets a node that is NVIDIA's again.
func (r *reconciler) release(ctx context.Context, node *corev1.Node, gpuNode *v1alpha1.GPUNode) error {
	for _, remains := range gpuNode.Status.Remains {
		ctrl.LoggerFrom(ctx).Info("Left on the node: " + remains.Message())
	}
	if err := uninstall.RestoreNode(ctx, r.client, node, uninstall.ToNVIDIA, policy.ResourceNames(gpuNode)); err != nil {
		return err
	}
	return r.client.Delete(ctx, gpuNode)
}

// soonest takes zero for never.
func soonest(waits ...time.Duration) time.Duration {
	if waits = slices.DeleteFunc(waits, func(wait time.Duration) bool { return wait == 0 }); len(waits) == 0 {
		return 0
	}
	return slices.Min(waits)
}

func ownConditions(gpuNode *v1alpha1.GPUNode) []metav1.Condition {
	return slices.DeleteFunc(slices.Clone(gpuNode.Status.Conditions), func(c metav1.Condition) bool {
		return !slices.Contains([]string{v1alpha1.ConditionAgentRunning, v1alpha1.ConditionDriverPod, v1alpha1.ConditionNextKernel}, c.Type)
	})
}

// writeConditions applies the operator's conditions, and so leaves the agent's fields alone.
func (r *reconciler) writeConditions(ctx context.Context, gpuNode *v1alpha1.GPUNode, conditions []metav1.Condition) error {
	if equality.Semantic.DeepEqual(ownConditions(gpuNode), conditions) {
		return nil
	}
	patch, err := json.Marshal(v1alpha1.GPUNode{
		TypeMeta:   metav1.TypeMeta{APIVersion: v1alpha1.GroupVersion.String(), Kind: "GPUNode"},
		ObjectMeta: metav1.ObjectMeta{Name: gpuNode.Name},
		Status:     v1alpha1.GPUNodeStatus{Conditions: conditions},
	})
	if err != nil {
		return err
	}
	return r.client.Status().Patch(ctx, cluster.Reference(gpuNodeKind, "", gpuNode.Name), client.RawPatch(types.ApplyPatchType, patch), client.ForceOwnership)
}
