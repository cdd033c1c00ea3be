package node

import (
	"context"
	"maps"
	"sync"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/predicate"

	"github.com/gpuwright/gpuwright/api/gpuwright/v1alpha1"
	"github.com/gpuwright/gpuwright/internal/installed"
	"github.com/gpuwright/gpuwright/internal/operator/disrupt"
	"github.com/gpuwright/gpuwright/internal/operator/driverpod"
	"github.com/gpuwright/gpuwright/internal/operator/handover"
	"github.com/gpuwright/gpuwright/internal/operator/operand"
	"github.com/gpuwright/gpuwright/internal/operator/placement"
	"github.com/gpuwright/gpuwright/internal/policy/spot"
)

const workers = 8

// Register adds the controller to a manager.
func Register(manager ctrl.Manager, settings operand.Settings, diagnoser *placement.Diagnoser) error {
	c := manager.GetClient()
	runner := &disrupt.Runner{Client: c, Reader: manager.GetAPIReader()}
	r := &reconciler{client: freshClient{c, new(sync.Map)}, settings: settings, diagnoser: diagnoser, drivers: &driverpod.Keeper{Client: c, Settings: settings, Diagnoser: diagnoser, Runner: runner}}
	r.handovers = &handover.Keeper{Client: c, Settings: settings, Runner: runner}
	return ctrl.NewControllerManagedBy(manager).
		Named("node").
		WithOptions(controller.Options{MaxConcurrentReconciles: workers}).
		For(&corev1.Node{}, builder.WithPredicates(Changed)).
		Watches(&v1alpha1.GPUNode{}, &handler.EnqueueRequestForObject{}).
		Watches(&v1alpha1.GPUNode{}, handler.Funcs{UpdateFunc: announcer{manager.GetEventRecorder(installed.Operator), manager.GetAPIReader()}.update}).
		Watches(&corev1.Pod{}, handler.EnqueueRequestsFromMapFunc(nodeOfOperand)).
		Watches(&corev1.ConfigMap{}, handler.EnqueueRequestsFromMapFunc(r.everyNode), builder.WithPredicates(mayBeSettings)).
		Watches(&appsv1.DaemonSet{}, handler.EnqueueRequestsFromMapFunc(r.everyNode), builder.WithPredicates(handover.OperandCameOrWent)).
		Watches(&nodev1.RuntimeClass{}, handler.EnqueueRequestsFromMapFunc(r.everyNode)).
		Complete(r)
}

// Changed filters out a node's heartbeats. It relies on the cache keeping only
// the annotations and status fields that matter. Any label may, as an NVIDIADriver can select on it.
var Changed = predicate.Funcs{UpdateFunc: func(update event.UpdateEvent) bool {
	before, after := update.ObjectOld.(*corev1.Node), update.ObjectNew.(*corev1.Node)
	return before.UID != after.UID ||
		!maps.Equal(before.Labels, after.Labels) ||
		!maps.Equal(before.Annotations, after.Annotations) ||
		!equality.Semantic.DeepEqual(&before.Spec, &after.Spec) ||
		!equality.Semantic.DeepEqual(&before.Status, &after.Status)
}}

var mayBeSettings = predicate.NewPredicateFuncs(func(configMap client.Object) bool { return configMap.GetName() != spot.LogName })

func nodeOfOperand(_ context.Context, object client.Object) []ctrl.Request {
	pod := object.(*corev1.Pod)
	// NVIDIA's pods have lost their labels in the cache.
	owner := metav1.GetControllerOf(pod)
	if operand.ComponentOf(pod) == "" && (owner == nil || owner.Kind != "DaemonSet") || pod.Spec.NodeName == "" {
		return nil
	}
	return []ctrl.Request{{NamespacedName: client.ObjectKey{Name: pod.Spec.NodeName}}}
}

func (r *reconciler) everyNode(ctx context.Context, _ client.Object) []ctrl.Request {
	var nodes corev1.NodeList
	if err := r.client.List(ctx, &nodes, client.UnsafeDisableDeepCopy); err != nil {
		ctrl.LoggerFrom(ctx).Error(err, "Could not list the nodes")
	}
	requests := make([]ctrl.Request, len(nodes.Items))
	for i := range nodes.Items {
		requests[i].Name = nodes.Items[i].Name
	}
	return requests
}
