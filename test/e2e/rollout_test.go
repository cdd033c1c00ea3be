package e2e

import (
	"errors"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/gpuwright/gpuwright/api/gpuwright/v1alpha1"
	nvidiav1 "github.com/gpuwright/gpuwright/api/nvidia/v1"
	"github.com/gpuwright/gpuwright/internal/lab/driverimage"
	"github.com/gpuwright/gpuwright/internal/lab/labtest"
)

const (
	emptying = "Preparing WaitingForJobs Evicting"
	changing = "Unloading Loading Validating"
)

var threeNodes = []string{"l4-0", "l4-1", "l4-2"}

func TestGoodDriverGoesThroughThreeNodesAsPlanned(t *testing.T) {
	labtest.Long(t)
	c := realDriverLab.whole(t)
	c.useNamespace()
	_, next := c.versions()
	for _, name := range threeNodes {
		c.node(name).pod().gpus(1).working().deployed()
	}
	bystander := c.node("l4-0").pod().script("exec sleep 3600").deployed()
	trespasser := c.node("l4-1").pod().trespassing().deployed()
	c.eventually("the agent to find the pod without an allocation", func() error {
		return contains(c.planVersion(next).evictions("l4-1"), trespasser.Name)
	})
	planned := c.planVersion(next)
	c.must(errors.Join(equal("the planned waves", planned.waves(), "l4-0 | l4-1 | l4-2"), equal("the planned canary", planned["l4-0"].Canary, true)))

	w := c.witness()
	c.setVersion(next)
	c.awaitPolicy(policyName, nvidiav1.StateNotReady, "Driver "+next+" is on 0 of 3 nodes (Canary)")
	c.awaitPolicy(policyName, nvidiav1.StateReady)
	seen := w.saw()
	for _, name := range threeNodes {
		c.must(errors.Join(equal("the version of "+name+" once the policy is ready", c.node(name).gpuNode().Status.Driver.Version, next),
			equal("its phases", seen.phases[name], emptying+" "+changing)))
	}
	c.must(errors.Join(
		equal("the order", seen.began, "l4-0 l4-1 l4-2"),
		equal("the most nodes out at once", seen.most, 1),
		equal("the evictions", seen.evicted, planned.evictions(threeNodes...)),
		equal("their number", len(strings.Fields(seen.evicted)), 4),
		equal("the bystander", c.refresh(bystander).Status.Phase, corev1.PodRunning),
		contains(c.node("l4-2").pod().gpus(1).output(), next)))
}

func TestBadDriverTouchesOnlyTheCanary(t *testing.T) {
	t.Parallel()
	for version, bad := range map[string]struct {
		phases string
		reason v1alpha1.Reason
		says   string
	}{
		driverimage.FailsToLoad: {"Unloading Loading", v1alpha1.ReasonDriverFailing, "nvidia-driver-ctr exits with status 1"},
		driverimage.FailsCUDA:   {changing, v1alpha1.ReasonValidationFailed, "0 GPUs work where 2 did before"},
	} {
		t.Run(version, func(t *testing.T) {
			c := realDriverLab.whole(t)
			c.useNamespace()
			old, _ := c.versions()
			canary, other := c.node("l4-0"), c.node("l4-1")
			canary.pod().gpus(1).working().deployed()
			neighbour, loads := other.pod().gpus(1).working().deployed(), other.loads()
			planned := c.planVersion(version)

			w := c.witness()
			t.Cleanup(func() {
				c.setVersion(old)
				c.awaitPolicy(policyName, nvidiav1.StateReady)
			})
			c.setVersion(version)
			failure := c.awaitRollout(nvidiav1.RolloutRolledBack, "Driver "+version+" failed on l4-0", bad.says, "last good driver").Failures[0]
			canary.awaitDriver(old)
			c.awaitPolicy(policyName, nvidiav1.StateNotReady, bad.says)
			c.must(errors.Join(
				equal("the failure", failure.Version+" "+failure.Node+" "+failure.Reason, version+" l4-0 "+string(bad.reason)),
				equal("the spec's version", c.policy(policyName).Spec.Driver.Version, version),
				equal("the planned canary", planned["l4-0"].Canary, true),
				equal("the evictions", w.saw().evicted, planned.evictions("l4-0")),
				equal("the canary's phases", w.saw().phases["l4-0"], emptying+" "+bad.phases+" Failed Evicting "+changing),
				contains(canary.pod().gpus(1).output(), old),
				contains(c.run("gpuwright", "status"), bad.says)))

			// Neither a detour through the old spec nor a new operator makes it try again.
			c.setVersion(old)
			c.awaitPolicy(policyName, nvidiav1.StateReady)
			c.restartOperator()
			c.setVersion(version)
			c.awaitRollout(nvidiav1.RolloutRolledBack)
			c.must(errors.Join(
				equal("the planned waves", c.planVersion(version).waves(), ""),
				equal("the nodes touched", w.saw().began, "l4-0"),
				equal("the loads on another node", other.loads(), loads),
				equal("the canary's state", canary.object().Labels[upgradeState], "upgrade-failed")))
			c.requireUndisturbed(neighbour)
		})
	}
}

func TestWavesKeepToTheBudgetAndLeaveCordonsAlone(t *testing.T) {
	c := virtualDriverLab.whole(t)
	c.useNamespace()
	_, next := c.versions()
	c.editPolicy(`{"rollout":{"maxUnavailable":"75%"},"driver":{"upgradePolicy":{"waitForCompletion":{"podSelector":"job=long"}}}}`)
	cordon := func(name string) {
		c.run("kubectl", "cordon", name)
		t.Cleanup(func() { c.run("kubectl", "uncordon", name) })
	}
	job := c.node("l4-3").pod().gpus(1).working()
	job.pod.Labels = map[string]string{"job": "long"}
	c.awaitPhase(job.submit(), corev1.PodRunning)
	client := c.node("l4-1").pod().script("sleep 3600")
	client.pod.Spec.NodeSelector["nvidia.com/gpu.deploy.client"] = "true"
	paused := client.deployed()
	cordon("l4-2")
	c.awaitPolicy(policyName, nvidiav1.StateReady)

	// The cordoned node is a canary that costs nothing, and then takes up one of the three places.
	planned := c.planVersion(next)
	c.must(equal("the planned waves", planned.waves(), "l4-2 | l4-0 l4-1 | l4-3"))
	w := c.witness()
	c.setVersion(next)
	waiting := c.node("l4-3").awaitDisruption(v1alpha1.PhaseWaitingForJobs, job.pod.Name)
	cordon("l4-3")
	c.node("l4-3").awaitNoneAllocatable()
	c.must(errors.Join(equal("the wait has a deadline", waiting.Deadline != nil, false), c.api.Delete(c.ctx, job.pod)))

	c.awaitPolicy(policyName, nvidiav1.StateReady)
	c.node("l4-3").awaitLabels(map[string]string{upgradeState: "upgrade-done"})
	c.node("l4-1").awaitLabels(map[string]string{"nvidia.com/gpu.deploy.client": "true"})
	seen := w.saw()
	c.must(errors.Join(
		equal("the order", seen.began, "l4-2 l4-0 l4-1 l4-3"),
		equal("the most nodes changing at once", seen.most, 2),
		equal("the evictions", seen.evicted, paused.Name),
		equal("the planned ones", planned.evictions("l4-0", "l4-1", "l4-2"), paused.Name),
		contains(seen.states["l4-3"], "upgrade-required", "wait-for-jobs-required", "pod-restart-required"),
		equal("the cordon from before", c.node("l4-2").object().Spec.Unschedulable, true),
		equal("the cordon from meanwhile", c.node("l4-3").object().Spec.Unschedulable, true)))
}

func TestNodesThatCannotBeEmptiedKeepServing(t *testing.T) {
	c := virtualDriverLab.whole(t)
	c.useNamespace()
	old, next := c.versions()
	c.editPolicy(`{"rollout":{"maxUnavailable":4,"canary":0},"driver":{"upgradePolicy":{"podDeletion":{"timeoutSeconds":4}}}}`)
	guarded := c.node("l4-0").pod().gpus(1).working().deployed()
	budget := &policyv1.PodDisruptionBudget{
		ObjectMeta: metav1.ObjectMeta{Namespace: c.namespace, Name: "keep-one"},
		Spec:       policyv1.PodDisruptionBudgetSpec{MinAvailable: new(intstr.FromInt(1)), Selector: &metav1.LabelSelector{MatchLabels: guarded.Labels}},
	}
	c.create(budget)
	bare := c.awaitPhase(c.node("l4-1").pod().gpus(1).working().submit(), corev1.PodRunning)
	c.node("l4-2").pod().gpus(1).working().deployed()
	c.node("l4-2").faultGPU("busy", 1)
	t.Cleanup(func() { c.node("l4-2").fault("clear") })
	c.eventually("the plan to have each blocker", func() error {
		planned := c.planVersion(next)
		return equal("the blockers", [4]int{len(planned["l4-0"].Blockers), len(planned["l4-1"].Blockers), len(planned["l4-2"].Blockers), len(planned["l4-3"].Blockers)}, [4]int{1, 1, 1, 0})
	})

	w := c.witness()
	c.setVersion(next)
	for name, blocker := range map[string]string{"l4-0": "PodDisruptionBudget keep-one", "l4-1": bare.Name + " has no controller", "l4-2": "(gpu-burn) on the host"} {
		n := c.node(name)
		c.must(equal("it is tried again later", n.awaitDisruption(v1alpha1.PhasePostponed, blocker).Deadline.After(time.Now()), true))
		n.awaitDriver(old)
		n.awaitLabels(map[string]string{upgradeState: "upgrade-failed"})
	}
	c.node("l4-3").awaitDriver(next)
	c.awaitPolicy(policyName, nvidiav1.StateNotReady, "is on 1 of 4 nodes (Waiting)", "keep-one")
	c.must(equal("the evictions", w.saw().evicted, ""))

	c.must(errors.Join(c.api.Delete(c.ctx, budget), c.api.Delete(c.ctx, bare)))
	c.node("l4-2").fault("clear")
	c.must(c.patch(c.policy(policyName), `{"spec":{"driver":{"upgradePolicy":{"podDeletion":{"timeoutSeconds":300}}}}}`))
	c.node("l4-0").label(map[string]string{upgradeState: "upgrade-required"})
	c.node("l4-1").request()
	c.node("l4-2").request()
	c.awaitPolicy(policyName, nvidiav1.StateReady)
	c.must(errors.Join(contains(w.saw().evicted, guarded.Name), equal("the annotation", c.node("l4-1").object().Annotations[upgradeRequested], "")))
}

func TestRolloutWaitsAndSaysWhatFor(t *testing.T) {
	labtest.Long(t)
	c := virtualDriverLab.whole(t)
	old, next := c.versions()
	later := time.Now().UTC().Add(3 * time.Hour).Format("15:04")
	c.editPolicy(`{"rollout":{"windows":[{"start":"` + later + `","duration":"1h"}]}}`)
	w := c.witness()
	c.setVersion(next)
	c.awaitRollout(nvidiav1.RolloutWaiting, "maintenance window opens at", "T"+later)

	// A node that joins meanwhile is no canary, and gets the driver that is known to work.
	joined := c.visit("l4x2+no-driver")
	joined.awaitDriver(old)
	joined.label(map[string]string{"nvidia.com/gpu-driver-upgrade.skip": "true"})

	down := c.node("l4-3")
	down.fault("kubelet-stop")
	t.Cleanup(func() { down.fault("clear") })
	c.run("kubectl", "patch", "node", down.name, "--subresource=status", "--patch", `{"status":{"conditions":[{"type":"Ready","status":"Unknown"}]}}`)
	down.awaitProblem(v1alpha1.ReasonNodeNotReady)
	c.must(c.patch(c.policy(policyName), `{"spec":{"rollout":{"windows":[{"start":"00:00","duration":"24h"}]}}}`))
	c.awaitRollout(nvidiav1.RolloutWaiting, "maxUnavailable allows 1 out of service", down.name)

	c.must(c.patch(c.policy(policyName), `{"spec":{"driver":{"upgradePolicy":{"autoUpgrade":false}}}}`))
	c.awaitRollout(nvidiav1.RolloutWaiting, "autoUpgrade is false")
	down.fault("clear")
	down.awaitDriver(old)
	c.must(equal("the nodes touched so far", w.saw().began, ""))
	c.node("l4-2").request()
	c.node("l4-2").awaitDriver(next)
	c.must(c.api.Delete(c.ctx, c.node("l4-1").driverPod()))
	c.node("l4-1").awaitDriver(next)
	c.must(equal("the nodes touched by hand", w.saw().began, "l4-2 l4-1"))

	c.must(c.patch(c.policy(policyName), `{"spec":{"driver":{"upgradePolicy":{"autoUpgrade":true}}}}`))
	c.awaitRollout(nvidiav1.RolloutComplete, "apart from those labelled", joined.name)
	joined.awaitDriver(old)
}

func TestMissingImageEvictsNothing(t *testing.T) {
	labtest.Long(t)
	c := realDriverLab.whole(t)
	c.useNamespace()
	old, _ := c.versions()
	canary := c.node("l4-0")
	holder := canary.pod().gpus(1).working().deployed()
	w := c.witness()

	c.setVersion("580.95.06")
	c.awaitRollout(nvidiav1.RolloutCanary, "nvcr.io/nvidia/driver:580.95.06-ubuntu24.04, which the registry does not have")
	c.setVersion(old)
	c.awaitPolicy(policyName, nvidiav1.StateReady)
	c.eventually("the pull pod to go", func() error { return equal("our pods", len(canary.ourPods(nil)), 2) })
	c.must(errors.Join(equal("the nodes touched", w.saw().began, "l4-0"), equal("the phases", w.saw().phases["l4-0"], "Preparing")))
	c.requireUndisturbed(holder)
}

func TestWithoutAutoRollbackAFailureOnlyHalts(t *testing.T) {
	labtest.Long(t)
	c := virtualDriverLab.whole(t)
	old, _ := c.versions()
	canary := c.node("l4-0")
	// The options make it a revision that no other test has seen fail.
	c.editPolicy(`{"rollout":{"autoRollback":false,"maxUnavailable":3},"driver":{"version":"` + driverimage.FailsToLoad + `","env":[{"name":"ATTEMPT","value":"halt"}]}}`)
	t.Cleanup(func() { c.setVersion(old) })
	w := c.witness()
	c.awaitRollout(nvidiav1.RolloutHalted, "failed on l4-0", "Not returned to an earlier driver: l4-0")
	first := canary.awaitDisruption(v1alpha1.PhaseFailed).Since
	c.must(equal("the canary is tainted", canary.tainted(v1alpha1.TaintDisrupted), true))

	canary.request()
	c.eventually("a second failure", func() error {
		failures := c.policy(policyName).Status.Rollouts[0].Failures
		return equal("it is recorded", len(failures) > 0 && failures[0].Time.After(first.Time), true)
	})
	c.must(c.patch(c.policy(policyName), `{"spec":{"driver":{"version":"`+old+`","env":null}}}`))
	canary.awaitDriver(old)
	c.awaitPolicy(policyName, nvidiav1.StateReady)
	c.must(equal("another node's phases", w.saw().phases["l4-1"], ""))
}
