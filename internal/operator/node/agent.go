package node

import (
	"cmp"
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gpuwright/gpuwright/api/gpuwright/v1alpha1"
	"github.com/gpuwright/gpuwright/internal/operator/operand"
	"github.com/gpuwright/gpuwright/internal/operator/placement"
	"github.com/gpuwright/gpuwright/internal/policy"
	"github.com/gpuwright/gpuwright/internal/policy/migration"
)

// startGrace is how long a new node's agent may take, with nothing in its way, before that is worth a write.
const startGrace = 5 * time.Minute

// reportAgent keeps the condition AgentRunning, which speaks where the agent cannot. Its pod may be nil.
func (r *reconciler) reportAgent(ctx context.Context, node *corev1.Node, gpuNode *v1alpha1.GPUNode, pod *corev1.Pod, conditions *[]metav1.Condition) (recheck time.Duration, err error) {
	set := func(problem *v1alpha1.Problem) {
		meta.SetStatusCondition(conditions, placement.Condition(v1alpha1.ConditionAgentRunning, "Running", problem))
	}
	if problem := cmp.Or(gpuNode.Spec.LeftAlone, migration.AgentGone(gpuNode)); problem != nil {
		set(problem)
		return 0, nil
	}
	if pod == nil {
		recheck = placement.Recheck
	}
	if placement.Running(pod) && policy.KubeletReady(node) && !stale(gpuNode.Status, node, pod) {
		set(nil)
		return recheck, nil
	}

	// A node that has just joined gets time, which saves a dry run and a write on each.
	joining := meta.FindStatusCondition(gpuNode.Status.Conditions, v1alpha1.ConditionAgentRunning) == nil
	age := time.Since(gpuNode.CreationTimestamp.Time)
	if joining && age < placement.Recheck {
		return placement.Recheck, nil
	}
	problem, err := r.diagnoser.Diagnose(ctx, operand.ComponentAgent, node)
	if err != nil {
		return 0, err
	}
	// When many join, the DaemonSet controller takes minutes to reach the last.
	if problem == nil && joining && age < startGrace {
		return min(age, startGrace-age), nil
	}
	if problem == nil {
		problem = &v1alpha1.Problem{
			Reason:   v1alpha1.ReasonStarting,
			Cause:    "The agent is not up yet",
			Evidence: "nothing refuses its pod",
			Fix:      "wait; if this lasts, see kubectl -n " + r.settings.Namespace + " describe pods -l app.kubernetes.io/component=agent",
		}
	}
	set(problem)
	return recheck, nil
}

// stale reports whether a status was left by an earlier boot or an earlier agent.
func stale(status v1alpha1.GPUNodeStatus, node *corev1.Node, agent *corev1.Pod) bool {
	return len(status.Steps) > 0 && (status.BootID != node.Status.NodeInfo.BootID || status.AgentPod != agent.Name)
}
