package policy

import (
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gpuwright/gpuwright/api/gpuwright/v1alpha1"
	nvidiav1 "github.com/gpuwright/gpuwright/api/nvidia/v1"
)

func TestDefaultMIGConfigStaysInTheSpecWhileItsLabelIsMissing(t *testing.T) {
	spec, node := &nvidiav1.ClusterPolicySpec{}, &v1alpha1.GPUNode{}
	spec.MIGManager.Config.Default = new(allDisabled)
	node.Status.GPUs = []v1alpha1.GPU{{MIGCapable: true}}
	reconcile := func() string {
		labels := WithDefaultMIGConfig(spec, nil, node)
		node.Spec = Update(node.Spec, spec, Files{}, labels)
		return labels[labelMIGConfig]
	}
	if got := reconcile(); got != "" {
		t.Errorf("a node that has never been ready gets %q", got)
	}
	node.Status.Conditions = []metav1.Condition{{Type: v1alpha1.ConditionReady, Status: metav1.ConditionTrue}}
	for _, when := range []string{"once it is ready", "before its agent has answered that"} {
		if got := reconcile(); got != allDisabled {
			t.Errorf("%s it gets %q", when, got)
		}
		node.Generation++
	}
}

func TestDefaultMIGConfigIsLabelledTogetherWithItsOutcome(t *testing.T) {
	spec, node := &nvidiav1.ClusterPolicySpec{}, &v1alpha1.GPUNode{}
	spec.MIGManager.Config.Default = new(allDisabled)
	node.Status.GPUs = []v1alpha1.GPU{{MIGCapable: true}}
	answer := func() {
		for _, kind := range []string{v1alpha1.ConditionReady, v1alpha1.ConditionLayout} {
			meta.SetStatusCondition(&node.Status.Conditions, metav1.Condition{Type: kind, Status: metav1.ConditionTrue, ObservedGeneration: node.Generation})
		}
	}
	labels := GPUNodeLabels(spec, nil, node, time.Now())
	answer()
	node.Spec = Update(node.Spec, spec, Files{}, WithDefaultMIGConfig(spec, labels, node))
	node.Generation++
	if !AwaitsDefaultMIGConfig(labels, node) {
		t.Error("the labels do not wait for the agent")
	}
	if AwaitsDefaultMIGConfig(nil, node) {
		t.Error("the label that brings the agent waits for the agent")
	}
	agentless := node.DeepCopy()
	meta.SetStatusCondition(&agentless.Status.Conditions, metav1.Condition{Type: v1alpha1.ConditionAgentRunning, Status: metav1.ConditionFalse})
	if AwaitsDefaultMIGConfig(labels, agentless) {
		t.Error("the labels wait for an agent that is down")
	}
	answer()
	if got := GPUNodeLabels(spec, labels, node, time.Now()); AwaitsDefaultMIGConfig(labels, node) || got[labelMIGConfig] != allDisabled || got[labelMIGState] != "success" {
		t.Errorf("once it has answered, the labels are %v", got)
	}
}
