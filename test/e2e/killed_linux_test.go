package e2e

import (
	"errors"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/prometheus/procfs"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpuwright/gpuwright/api/gpuwright/v1alpha1"
	nvidiav1 "github.com/gpuwright/gpuwright/api/nvidia/v1"
	"github.com/gpuwright/gpuwright/internal/lab"
	"github.com/gpuwright/gpuwright/internal/lab/driverimage"
	"github.com/gpuwright/gpuwright/internal/lab/labtest"
)

// mayLeave names the one phase that a gated GPUNode may move on from.
const mayLeave = "test.gpuwright.dev/may-leave"

// gate has the API server refuse a node's next phase until the test allows it.
// The operator is thus killed after the work of a phase and before its record, which is the worst moment.
func (n *testNode) gate() {
	n.t.Helper()
	meta := metav1.ObjectMeta{Name: "gate"}
	n.create(&admissionv1.ValidatingAdmissionPolicy{ObjectMeta: meta, Spec: admissionv1.ValidatingAdmissionPolicySpec{
		MatchConstraints: &admissionv1.MatchResources{ResourceRules: []admissionv1.NamedRuleWithOperations{{
			ResourceNames: []string{n.name},
			RuleWithOperations: admissionv1.RuleWithOperations{
				Operations: []admissionv1.OperationType{admissionv1.Update},
				Rule:       admissionv1.Rule{APIGroups: []string{"gpuwright.dev"}, APIVersions: []string{"*"}, Resources: []string{"gpunodes"}},
			},
		}}},
		Validations: []admissionv1.Validation{
			{Expression: `string(oldObject.spec.?disruption.?phase.orValue("")) in
				["", string(object.spec.?disruption.?phase.orValue("")), string(object.metadata.?annotations[?"` + mayLeave + `"].orValue(""))]`},
			{Expression: `!object.metadata.?labels.?probe.hasValue()`},
		},
	}})
	n.create(&admissionv1.ValidatingAdmissionPolicyBinding{ObjectMeta: meta, Spec: admissionv1.ValidatingAdmissionPolicyBindingSpec{
		PolicyName: meta.Name, ValidationActions: []admissionv1.ValidationAction{admissionv1.Deny},
	}})
	n.eventually("the gate to be in force", func() error {
		probe := client.RawPatch(types.MergePatchType, []byte(`{"metadata":{"labels":{"probe":""}}}`))
		return equal("it refuses", n.api.Patch(n.ctx, n.gpuNode(), probe, client.DryRunAll) != nil, true)
	})
}

// killOperator gives it no chance to finish anything. Removing its pod and lease only spares the wait for the next.
func (c *cluster) killOperator() {
	c.t.Helper()
	lease := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: lab.Namespace, Name: "gpuwright-operator"}}
	var pod corev1.Pod
	c.eventually("a leading operator to kill", func() error {
		pods := c.pods(client.InNamespace(lab.Namespace), client.MatchingLabels{component: "operator"})
		if err := errors.Join(equal("the operator's pods", len(pods), 1), c.api.Get(c.ctx, client.ObjectKeyFromObject(lease), lease)); err != nil {
			return err
		}
		pod = pods[0]
		return kill(&pod)
	})
	c.must(errors.Join(c.api.Delete(c.ctx, &pod, client.GracePeriodSeconds(0)), c.api.Delete(c.ctx, lease)))
}

// kill ends the process of one of our pods on a virtual node.
func kill(pod *corev1.Pod) error {
	processes, err := procfs.AllProcs()
	for _, process := range processes {
		args, _ := process.CmdLine()
		if slices.ContainsFunc(args, func(arg string) bool { return strings.HasSuffix(arg, string(pod.UID)+"/kubeconfig") }) {
			return syscall.Kill(process.PID, syscall.SIGKILL)
		}
	}
	return errors.Join(err, errors.New("it has no process"))
}

func (n *testNode) killOperatorIn(phases string) {
	n.t.Helper()
	for phase := range strings.FieldsSeq(phases) {
		n.awaitDisruption(v1alpha1.Phase(phase))
		n.killOperator()
		n.must(n.patch(n.gpuNode(), `{"metadata":{"annotations":{"`+mayLeave+`":"`+phase+`"}}}`))
	}
}

func TestKillingTheOperatorInEachPhaseChangesNothing(t *testing.T) {
	labtest.Long(t)
	c := virtualDriverLab.whole(t)
	c.useNamespace()
	_, next := c.versions()
	// Only the drain may evict the pod, which has no controller.
	c.editPolicy(`{"driver":{"upgradePolicy":{"drain":{"enable":true,"force":true}}}}`)
	canary, other := c.node("l4-0"), c.node("l4-1")
	c.awaitPhase(canary.pod().gpus(1).working().submit(), corev1.PodRunning)
	canary.pod().script("sleep 3600").deployed()
	spared := canary.pod().script("sleep 3600")
	spared.pod.Labels = map[string]string{"nvidia.com/gpu-driver-upgrade-drain.skip": "true"}
	c.awaitPhase(spared.submit(), corev1.PodRunning)
	c.awaitPolicy(policyName, nvidiav1.StateReady)
	planned, loads := c.planVersion(next), other.loads()
	canary.gate()

	good, w := emptying+" Draining "+changing, c.witness()
	c.setVersion(next)
	canary.killOperatorIn(good)
	other.awaitDriver(next)
	c.killOperator()
	c.awaitPolicy(policyName, nvidiav1.StateReady)
	seen := w.saw()
	c.must(errors.Join(
		equal("the canary's phases", seen.phases["l4-0"], good),
		equal("the order", seen.began, strings.ReplaceAll(planned.waves(), " | ", " ")),
		equal("the most nodes out at once", seen.most, 1),
		equal("the evictions", seen.evicted, planned.evictions("l4-0")),
		equal("their number", len(strings.Fields(seen.evicted)), 2),
		equal("the loads on another node", other.loads(), loads+1)))

	bad, w := emptying+" Unloading Loading Failed Evicting "+changing, c.witness()
	t.Cleanup(func() { c.setVersion(next) })
	c.setVersion(driverimage.FailsToLoad)
	canary.killOperatorIn(bad)
	c.awaitRollout(nvidiav1.RolloutRolledBack, "failed on l4-0")
	canary.awaitDriver(next)
	c.must(errors.Join(equal("the canary's phases", w.saw().phases["l4-0"], bad), equal("the nodes touched", w.saw().began, "l4-0")))
}
