package e2e

import (
	"errors"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/gpuwright/gpuwright/api/gpuwright/v1alpha1"
	"github.com/gpuwright/gpuwright/internal/lab/labtest"
)

func TestNodeThatKeepsRejectingPodsIsTaintedForAWhile(t *testing.T) {
	labtest.Long(t)
	n := virtualLab.take(t, "h100-0")
	// Naming the node skips the scheduler, as a stale count of GPUs would.
	reject := func() *corev1.Pod {
		pod := n.pod().gpus(9)
		pod.pod.Spec.NodeName = n.name
		return n.awaitPhase(pod.submit(), corev1.PodFailed)
	}
	for range 4 {
		n.awaitEvent(reject(), "GPUPodRejected")
	}
	n.must(equal("tainted after four", n.tainted(v1alpha1.TaintRejectingPods), false))

	agent := n.agent()
	reject()
	n.eventually("the taint", func() error { return equal("tainted", n.tainted(v1alpha1.TaintRejectingPods), true) })
	n.awaitEvent(n.object(), "RejectingGPUPods")
	n.eventually("the taint to be lifted", func() error { return equal("tainted", n.tainted(v1alpha1.TaintRejectingPods), false) })
	n.must(errors.Join(equal("the agent", n.agent().UID, agent.UID), equal("the GPUs seen", len(n.pod().gpus(1).seenGPUs()), 1)))
}
