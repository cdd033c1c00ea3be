// Package clusterpolicy is the controller of the ClusterPolicy. It accepts or
// refuses the policy, runs what is the same for the whole cluster, gives nodes
// their turns in a rollout, and sums up the nodes in the policy's status.
package clusterpolicy

import (
	"context"
	"errors"
	"fmt"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/utils/ptr"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/predicate"

	"github.com/gpuwright/gpuwright/api/gpuwright/v1alpha1"
	nvidiav1 "github.com/gpuwright/gpuwright/api/nvidia/v1"
	nvidiav1alpha1 "github.com/gpuwright/gpuwright/api/nvidia/v1alpha1"
	"github.com/gpuwright/gpuwright/internal/operator/accepted"
	"github.com/gpuwright/gpuwright/internal/operator/apply"
	"github.com/gpuwright/gpuwright/internal/operator/metrics"
	"github.com/gpuwright/gpuwright/internal/operator/node"
	"github.com/gpuwright/gpuwright/internal/operator/operand"
	"github.com/gpuwright/gpuwright/internal/operator/placement"
	"github.com/gpuwright/gpuwright/internal/policy"
)

// batchDelay gathers many changes into one look at the fleet.
const batchDelay = 500 * time.Millisecond

type reconciler struct {
	client    client.Client
	settings  operand.Settings
	diagnoser *placement.Diagnoser
	applier   apply.Applier
	metrics   *metrics.Collector
	files     accepted.Files
	// agentGeneration is that of the agents' DaemonSet as last applied, which the cache may not have yet.
	agentGeneration int64
	editor          editor
	pace            apply.Pace
}

// Register adds the controller to a manager.
func Register(manager ctrl.Manager, settings operand.Settings, diagnoser *placement.Diagnoser, collector *metrics.Collector) error {
	r := &reconciler{
		client: manager.GetClient(), settings: settings, diagnoser: diagnoser, applier: apply.New(manager.GetClient()), metrics: collector,
		editor: newEditor(manager.GetClient()),
	}
	batched := apply.After(func() time.Duration { return batchDelay })
	paced := apply.After(func() time.Duration { return max(batchDelay, r.pace.Delay()) })
	return ctrl.NewControllerManagedBy(manager).
		Named("clusterpolicy").
		Watches(&nvidiav1.ClusterPolicy{}, batched, builder.WithPredicates(predicate.GenerationChangedPredicate{})).
		Watches(&nvidiav1.ClusterPolicy{}, paced).
		Watches(&nvidiav1alpha1.NVIDIADriver{}, batched).
		Watches(&appsv1.DaemonSet{}, paced).
		Watches(&corev1.ConfigMap{}, batched).
		Watches(&corev1.Namespace{}, batched).
		Watches(&nodev1.RuntimeClass{}, batched).
		Watches(&corev1.Node{}, paced, builder.WithPredicates(node.Changed)).
		Watches(&v1alpha1.GPUNode{}, paced).
		Complete(r)
}

func (r *reconciler) Reconcile(ctx context.Context, _ ctrl.Request) (ctrl.Result, error) {
	if suspended, err := accepted.Suspended(ctx, r.client, r.settings.Namespace); suspended || err != nil {
		return ctrl.Result{}, err
	}
	var policies nvidiav1.ClusterPolicyList
	if err := r.client.List(ctx, &policies); err != nil {
		return ctrl.Result{}, err
	}
	active, found := policy.Active(policies.Items)
	if !found {
		r.metrics.Record(metrics.NoPolicy, nil)
		return ctrl.Result{}, nil
	}
	var errs []error
	for i := range policies.Items {
		if other := &policies.Items[i]; other.UID != active.UID {
			errs = append(errs, r.writeStatus(ctx, other, ignored("The older ClusterPolicy "+active.Name+" is in force. Delete one of the two.")))
		}
	}
	// Its operands are being collected, and must not be made again.
	if active.DeletionTimestamp != nil {
		return ctrl.Result{}, errors.Join(errs...)
	}

	learnt, err := r.reconcile(ctx, active)
	// The cache was behind, which is nothing for the status to tell of.
	if apierrors.IsConflict(err) {
		return ctrl.Result{RequeueAfter: batchDelay}, errors.Join(errs...)
	}
	// A pilot has no status to say it in.
	if learnt.refusal != nil && r.settings.Pilot {
		ctrl.LoggerFrom(ctx).Error(learnt.refusal, "The policy is refused, and the last accepted one, if any, stays in force")
	}
	summary := summarize(active, learnt, err)
	r.record(summary, learnt, err)
	errs = append(errs, err, r.writeStatus(ctx, active, summary))
	if err := errors.Join(errs...); err != nil {
		return ctrl.Result{}, err
	}
	if learnt.fleet.unscouted > 0 {
		return ctrl.Result{RequeueAfter: placement.Recheck}, nil
	}
	if wake := learnt.rollouts.wake; !wake.IsZero() {
		return ctrl.Result{RequeueAfter: max(time.Until(wake), batchDelay)}, nil
	}
	return ctrl.Result{}, nil
}

// findings is what one reconcile learnt, for the status.
type findings struct {
	// refusal is why the policy's current spec is not in force.
	refusal error
	// inForce is nil if no spec has ever been accepted.
	inForce  *nvidiav1.ClusterPolicySpec
	fleet    fleet
	rollouts rollouts
	// runtimeClass is nil if pods that name the policy's RuntimeClass can start on every GPU node.
	runtimeClass *v1alpha1.Problem
	// migration is nil once nothing of NVIDIA's operator runs.
	migration *v1alpha1.Problem
}

func (r *reconciler) reconcile(ctx context.Context, active *nvidiav1.ClusterPolicy) (found findings, err error) {
	inForce := active
	if found.refusal, err = r.accept(ctx, active); err != nil {
		return found, err
	}
	if found.refusal != nil {
		lastGood, err := accepted.Load(ctx, r.client, r.settings.Namespace)
		if lastGood == nil {
			return found, err
		}
		inForce = &nvidiav1.ClusterPolicy{ObjectMeta: active.ObjectMeta, Spec: *lastGood}
		if err := r.applyOperands(ctx, inForce); err != nil {
			return found, err
		}
	}
	found.inForce = &inForce.Spec
	if found.fleet, err = r.survey(ctx, inForce); err != nil {
		return found, err
	}
	r.pace.Saw(len(found.fleet.all))
	if !r.settings.Pilot {
		if err := r.inherit(ctx, inForce, &found); err != nil {
			return found, err
		}
	}
	found.rollouts, err = r.rollOut(ctx, inForce, found.fleet)
	return found, err
}

// accept puts a spec in force, unless our checks or the API server's find fault with it.
func (r *reconciler) accept(ctx context.Context, active *nvidiav1.ClusterPolicy) (refusal, err error) {
	if errs := policy.Validate(&active.Spec); len(errs) > 0 {
		return errs.ToAggregate(), nil
	}
	err = r.applyOperands(ctx, active)
	if apierrors.IsInvalid(err) {
		return fmt.Errorf("spec.daemonsets: %w", err), nil
	}
	return nil, err
}

// applyOperands applies the agent first, since it takes most from the policy
// and so is what a bad one fails on. It stores the spec last, which sets the
// node controller going.
func (r *reconciler) applyOperands(ctx context.Context, inForce *nvidiav1.ClusterPolicy) error {
	stored, err := accepted.ConfigMap(inForce, r.settings.Namespace)
	if err != nil {
		return err
	}
	if err := r.labelNamespace(ctx, inForce.Spec.PSA); err != nil {
		return err
	}
	agents := operand.Agent(inForce, r.settings)
	if err := r.applier.Apply(ctx, &appsv1.DaemonSet{}, agents); err != nil {
		return err
	}
	r.agentGeneration = ptr.Deref(agents.Generation, r.agentGeneration)
	if !r.settings.Pilot {
		if err := r.applier.Apply(ctx, &appsv1.DaemonSet{}, operand.Scout(inForce, r.settings)); err != nil {
			return err
		}
	}
	if err := r.applier.Apply(ctx, &appsv1.DaemonSet{}, operand.MPS(inForce, r.settings)); err != nil {
		return err
	}
	return r.applier.Apply(ctx, &corev1.ConfigMap{}, stored)
}
