package operator

import (
	"reflect"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpuwright/gpuwright/api/gpuwright/v1alpha1"
	"github.com/gpuwright/gpuwright/internal/operator/operand"
	"github.com/gpuwright/gpuwright/internal/policy"
	"github.com/gpuwright/gpuwright/internal/policy/disruption"
	"github.com/gpuwright/gpuwright/internal/policy/driver"
)

// transform cuts the objects of a kind down to the fields in use. The cache holds one or two for each node.
func transform[T client.Object](trim func(T)) toolscache.TransformFunc {
	return func(object any) (any, error) {
		if typed, is := object.(T); is {
			typed.SetManagedFields(nil)
			trim(typed)
			typed.SetLabels(common.labels(typed.GetLabels()))
		}
		return object, nil
	}
}

func trimNode(node *corev1.Node) {
	requested := node.Annotations[driver.AnnotationRequested]
	if node.Annotations = nil; requested != "" {
		node.Annotations = map[string]string{driver.AnnotationRequested: requested}
	}
	status := corev1.NodeStatus{
		NodeInfo:    corev1.NodeSystemInfo{BootID: node.Status.NodeInfo.BootID},
		Allocatable: extendedOnly(node.Status.Allocatable),
	}
	for _, condition := range node.Status.Conditions {
		// Any that is true may be a notice of interruption.
		if condition.Status == corev1.ConditionTrue ||
			slices.Contains([]corev1.NodeConditionType{corev1.NodeReady, v1alpha1.NodeConditionInitialized, v1alpha1.NodeConditionHealthy, v1alpha1.NodeConditionReplace}, condition.Type) {
			condition.LastHeartbeatTime, condition.Message = metav1.Time{}, ""
			common.share((*string)(&condition.Type), (*string)(&condition.Status), &condition.Reason)
			status.Conditions = append(status.Conditions, condition)
		}
	}
	for _, handler := range node.Status.RuntimeHandlers {
		status.RuntimeHandlers = append(status.RuntimeHandlers, corev1.NodeRuntimeHandler{Name: handler.Name})
	}
	node.Status = status
}

var (
	commonSteps    listPool[v1alpha1.Step]
	commonProfiles listPool[v1alpha1.MIGProfile]
)

func trimGPUNode(node *v1alpha1.GPUNode) {
	// An object may pass here twice, and then has the shared steps.
	node.Status.Steps = slices.Clone(node.Status.Steps)
	for i := range node.Status.Steps {
		node.Status.Steps[i].Evidence, node.Status.Steps[i].Duration = "", metav1.Duration{}
	}
	commonSteps.share(&node.Status.Steps)
	commonProfiles.share(&node.Status.MIGProfiles)
	for i := range node.Status.Conditions {
		condition := &node.Status.Conditions[i]
		common.share(&condition.Type, (*string)(&condition.Status), &condition.Reason, &condition.Message)
	}
	for i := range node.Status.GPUs {
		gpu := &node.Status.GPUs[i]
		gpu.Serial, gpu.VBIOS, gpu.NUMANode = "", "", nil
		if first := &node.Status.GPUs[0]; reflect.DeepEqual(gpu.Layout, first.Layout) {
			gpu.Layout = first.Layout
		}
		common.share(&gpu.PCIAddress, &gpu.PCIClass, &gpu.PCIDeviceID, &gpu.PCISubsystemID, &gpu.Product, &gpu.ComputeCapability, (*string)(&gpu.Health), (*string)(&gpu.Validation))
	}
}

func trimPod(pod *corev1.Pod) {
	full := *pod
	pod.Annotations, pod.Spec = nil, corev1.PodSpec{NodeName: full.Spec.NodeName}
	pod.Status = corev1.PodStatus{Phase: full.Status.Phase, Reason: full.Status.Reason, Message: full.Status.Message}
	if policy.TurnedAway(pod) {
		for _, container := range slices.Concat(full.Spec.InitContainers, full.Spec.Containers) {
			if limits := extendedOnly(container.Resources.Limits); len(limits) > 0 {
				pod.Spec.Containers = append(pod.Spec.Containers, corev1.Container{Resources: corev1.ResourceRequirements{Limits: limits}})
			}
		}
	}
	switch component := operand.ComponentOf(pod); {
	case component == "" && !disruption.IsDriverPod(pod):
		pod.Labels = nil
	// An agent that is ready has nothing more to say.
	case component != "" && (component != operand.ComponentAgent || !disruption.Ready(&full)):
		pod.Status = full.Status
		return
	}
	if disruption.Ready(&full) {
		pod.Status.Conditions = ready
	}
}

var ready = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}

// extendedOnly keeps what a GPU may be offered as, since a pool can give any name.
func extendedOnly(resources corev1.ResourceList) corev1.ResourceList {
	kept := corev1.ResourceList{}
	for name, quantity := range resources {
		if strings.Contains(string(name), "/") {
			kept[name] = quantity
		}
	}
	return kept
}
