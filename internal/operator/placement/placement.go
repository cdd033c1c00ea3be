// Package placement explains why one of the operator's pods is not running on
// a node. Otherwise the only clue would be an event on its DaemonSet.
package placement

import (
	"context"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpuwright/gpuwright/api/gpuwright/v1alpha1"
	"github.com/gpuwright/gpuwright/internal/operator/operand"
	"github.com/gpuwright/gpuwright/internal/policy"
	"github.com/gpuwright/gpuwright/internal/policy/disruption"
)

// Recheck is how soon to ask again about a pod that is missing. What refuses it
// may be an object that the operator does not watch.
const Recheck = 5 * time.Second

// NodeNameField indexes the cached pods by their node.
const NodeNameField = "spec.nodeName"

// IndexPods sets up NodeNameField.
func IndexPods(ctx context.Context, indexer client.FieldIndexer) error {
	return indexer.IndexField(ctx, &corev1.Pod{}, NodeNameField, func(pod client.Object) []string {
		return []string{pod.(*corev1.Pod).Spec.NodeName}
	})
}

// Diagnoser is safe for concurrent use.
type Diagnoser struct {
	Client    client.Client
	Namespace string

	admissions admissions
}

// Pods are those of the operator's namespace on a node. They are the cache's own, and must not be changed.
func (d *Diagnoser) Pods(ctx context.Context, node string) ([]corev1.Pod, error) {
	var pods corev1.PodList
	err := d.Client.List(ctx, &pods, client.InNamespace(d.Namespace), client.MatchingFields{NodeNameField: node}, client.UnsafeDisableDeepCopy)
	return pods.Items, err
}

// PodOf is the component's among a node's pods, or nil. One that is being deleted does not count.
func PodOf(component operand.Component, pods []corev1.Pod) *corev1.Pod {
	for i := range pods {
		if pod := &pods[i]; operand.ComponentOf(pod) == component && pod.DeletionTimestamp == nil {
			return pod
		}
	}
	return nil
}

// Diagnose says what keeps the component from running on a node. It finds
// nothing against a pod that runs, or that only needs more time.
func (d *Diagnoser) Diagnose(ctx context.Context, component operand.Component, node *corev1.Node) (*v1alpha1.Problem, error) {
	if !policy.KubeletReady(node) {
		return policy.NodeNotReady(node.Name), nil
	}
	pods, err := d.Pods(ctx, node.Name)
	if err != nil {
		return nil, err
	}
	if pod := PodOf(component, pods); pod != nil {
		return policy.PodProblem(string(component), pod), nil
	}
	return d.Missing(ctx, component, component.Name(), node)
}

// Missing says why a DaemonSet has no pod on a node, if anything refuses it.
func (d *Diagnoser) Missing(ctx context.Context, component operand.Component, name string, node *corev1.Node) (*v1alpha1.Problem, error) {
	var set appsv1.DaemonSet
	if err := d.Client.Get(ctx, client.ObjectKey{Namespace: d.Namespace, Name: name}, &set); err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	if problem := policy.TaintProblem(string(component), set.Spec.Template.Spec.Tolerations, node); problem != nil {
		return problem, nil
	}
	return d.admissions.check(ctx, d.Client, component, &set)
}

// Condition is true, for the given reason, unless there is a problem.
func Condition(kind, reason string, problem *v1alpha1.Problem) metav1.Condition {
	if problem != nil {
		return metav1.Condition{Type: kind, Status: metav1.ConditionFalse, Reason: string(problem.Reason), Message: problem.Message()}
	}
	return metav1.Condition{Type: kind, Status: metav1.ConditionTrue, Reason: reason}
}

// Running reports whether a pod's containers are up.
func Running(pod *corev1.Pod) bool {
	return pod != nil && disruption.Ready(pod)
}
