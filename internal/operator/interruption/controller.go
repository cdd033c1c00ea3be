// Package interruption is the controller that acts on a cloud's notice for a GPU node.
// The node goes whatever we do, so this is outside the budget for disruptions.
package interruption

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/events"
	"k8s.io/utils/ptr"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"

	"github.com/gpuwright/gpuwright/api/gpuwright/v1alpha1"
	"github.com/gpuwright/gpuwright/internal/cluster"
	"github.com/gpuwright/gpuwright/internal/installed"
	"github.com/gpuwright/gpuwright/internal/operator/accepted"
	"github.com/gpuwright/gpuwright/internal/operator/disrupt"
	"github.com/gpuwright/gpuwright/internal/operator/node"
	"github.com/gpuwright/gpuwright/internal/policy"
	"github.com/gpuwright/gpuwright/internal/policy/disruption"
	"github.com/gpuwright/gpuwright/internal/policy/spot"
)

const (
	// workers are many because a cloud takes nodes back in bunches.
	workers = 16
	// recheck is for pods that a budget holds, or that were bound just before the taint.
	recheck = 2 * time.Second
	// reason is that of the events.
	reason = "SpotInterrupted"
)

type reconciler struct {
	client    client.Client
	reader    client.Reader
	recorder  events.EventRecorder
	namespace string
	log       *logbook
}

// Register adds the controller to a manager.
func Register(manager ctrl.Manager, namespace string) error {
	c := manager.GetClient()
	r := &reconciler{c, manager.GetAPIReader(), manager.GetEventRecorder(installed.Operator), namespace, &logbook{client: c, namespace: namespace}}
	return ctrl.NewControllerManagedBy(manager).
		Named("interruption").
		WithOptions(controller.Options{MaxConcurrentReconciles: workers}).
		For(&corev1.Node{}, builder.WithPredicates(node.Changed)).
		Complete(r)
}

func (r *reconciler) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	spec, err := accepted.Load(ctx, r.client, r.namespace)
	if spec == nil {
		return ctrl.Result{}, err
	}
	node := &corev1.Node{}
	if err := r.client.Get(ctx, request.NamespacedName, node, client.UnsafeDisableDeepCopy); err != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	notice := spot.NoticeOf(node, spec.Spot, time.Now())
	if notice == nil && !slices.ContainsFunc(node.Spec.Taints, isMark) {
		return ctrl.Result{}, nil
	}
	return r.handle(ctx, node, notice)
}

// handle takes a nil notice for one that has been withdrawn.
func (r *reconciler) handle(ctx context.Context, node *corev1.Node, notice *spot.Notice) (ctrl.Result, error) {
	gpuNode := &v1alpha1.GPUNode{}
	if err := r.client.Get(ctx, client.ObjectKeyFromObject(node), gpuNode, client.UnsafeDisableDeepCopy); err != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	active, spec, err := accepted.InForce(ctx, r.client, r.namespace)
	if spec == nil {
		return ctrl.Result{}, err
	}
	evicts := ptr.Deref(spec.Spot.Evict, true) && gpuNode.Spec.LeftAlone == nil
	// The taint comes first, so that the replacements go elsewhere.
	if err = r.mark(ctx, node, notice, evicts); apierrors.IsConflict(err) {
		return ctrl.Result{RequeueAfter: recheck / 10}, nil
	} else if notice == nil {
		return ctrl.Result{}, err
	}
	// A node that outlives its notice keeps the pods that it still has.
	due := evicts && time.Now().Before(notice.Deadline)
	if due && notice.Drainer == "" {
		err = errors.Join(err, r.evict(ctx, gpuNode, *notice))
	}
	isNew, unrecorded := r.log.add(ctx, active, node, *notice)
	if isNew {
		r.recorder.Eventf(node, nil, corev1.EventTypeWarning, reason, "Record", "The cloud takes the node back at %s. Evidence: %s. %s",
			notice.Deadline.UTC().Format(time.RFC3339), notice.Signal, outcome(*notice, due))
	}
	if err = errors.Join(err, unrecorded); !due {
		return ctrl.Result{}, err
	}
	// Backing off would use up the notice.
	if err != nil {
		ctrl.LoggerFrom(ctx).Error(err, "Handling an interruption")
	}
	return ctrl.Result{RequeueAfter: recheck}, nil
}

func outcome(notice spot.Notice, evicts bool) string {
	switch {
	case notice.Drainer != "":
		return notice.Drainer + " drains it."
	case evicts:
		return "Its GPU pods are evicted."
	default:
		return "Its pods are left alone."
	}
}

func isMark(taint corev1.Taint) bool { return taint.Key == v1alpha1.TaintInterrupted }

// mark keeps our taint, which also remembers when the notice was first seen.
func (r *reconciler) mark(ctx context.Context, node *corev1.Node, notice *spot.Notice, evicts bool) error {
	marked := *node
	switch i := slices.IndexFunc(node.Spec.Taints, isMark); {
	case i < 0 && notice != nil:
		taint := corev1.Taint{Key: v1alpha1.TaintInterrupted, Effect: corev1.TaintEffectPreferNoSchedule, TimeAdded: &metav1.Time{Time: notice.Since}}
		if evicts {
			taint.Effect = corev1.TaintEffectNoSchedule
		}
		marked.Spec.Taints = append(slices.Clip(node.Spec.Taints), taint)
	case i >= 0 && notice == nil:
		marked.Spec.Taints = slices.Delete(slices.Clone(node.Spec.Taints), i, i+1)
	default:
		return nil
	}
	return r.client.Patch(ctx, marked.DeepCopy(), client.MergeFromWithOptions(node, client.MergeFromWithOptimisticLock{}))
}

func (r *reconciler) evict(ctx context.Context, gpuNode *v1alpha1.GPUNode, notice spot.Notice) error {
	var pods corev1.PodList
	if err := r.reader.List(ctx, &pods, client.MatchingFields{"spec.nodeName": gpuNode.Name}); err != nil {
		return err
	}
	claims, err := disrupt.ClaimsOf(ctx, r.reader, pods.Items)
	occupants := disruption.Occupants{Pods: pods.Items, Holders: gpuNode.Status.Holders, Resources: policy.ResourceNames(gpuNode), Claims: claims}
	for _, pod := range occupants.Interrupted() {
		grace, lastChance := notice.Grace(pod, time.Now())
		refusal := disrupt.EvictPod(ctx, r.client, pod, &grace)
		// A budget cannot keep the machine, and could only cost the pod its time to save.
		if refusal != nil && lastChance {
			refusal = client.IgnoreNotFound(r.client.Delete(ctx, pod, client.GracePeriodSeconds(grace), client.Preconditions{UID: &pod.UID}))
		}
		if refusal == nil {
			r.recorder.Eventf(pod, nil, corev1.EventTypeWarning, reason, "Evict",
				"Node %s is being taken back, and the pod has %d seconds to stop. Evidence: %s.", gpuNode.Name, grace, notice.Signal)
		} else if !apierrors.IsTooManyRequests(refusal) {
			err = errors.Join(err, fmt.Errorf("evicting %s: %w", cluster.NameOf(pod), refusal))
		}
	}
	return err
}
