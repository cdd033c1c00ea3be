package e2e

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpuwright/gpuwright/api/gpuwright/v1alpha1"
	"github.com/gpuwright/gpuwright/internal/lab/labtest"
)

func TestRandomClaimsKillsAndRebootsLeaveNoOverlapOrLeak(t *testing.T) {
	labtest.Long(t)
	n := virtualLab.take(t, "h100-0")
	n.draPool(`[{"select":{"indexes":[0,1]}},{"hidden":true}]`, 2)
	resources := []corev1.ResourceName{
		smallest, smallest, "nvidia.com/mig-1g.20gb", "nvidia.com/mig-2g.20gb", "nvidia.com/mig-2g.20gb", "nvidia.com/mig-3g.40gb", "nvidia.com/mig-4g.40gb", v1alpha1.ResourceGPU,
	}
	random := rand.New(rand.NewPCG(1, 2))
	var pods []*corev1.Pod
	for _, strike := range []string{"", "kill", "reboot", "kill", "kill", "reboot"} {
		// Nothing is awaited within a round, so that the strike finds claims in every stage.
		steps := 6 + random.IntN(4)
		at := random.IntN(steps)
		for step := range steps {
			if len(pods) > 0 && random.IntN(8) < len(pods) {
				i := random.IntN(len(pods))
				n.remove(pods[i])
				pods = slices.Delete(pods, i, i+1)
			} else {
				pods = append(pods, n.asking(resources[random.IntN(len(resources))], 1).lasting().submit())
			}
			if step == at && strike == "kill" {
				n.must(n.api.Delete(n.ctx, n.agent(), client.GracePeriodSeconds(0)))
			} else if step == at && strike == "reboot" {
				n.reboot()
			}
		}
		n.eventually("the GPUs to match the claims", func() error { return n.matchesClaims(len(pods)) })
	}
	n.remove(pods...)
	n.eventually("the GPUs to be whole", func() error {
		gpus := n.gpuNode().Status.GPUs
		return errors.Join(n.matchesClaims(0), equal("MIG is on", gpus[0].MIGEnabled || gpus[1].MIGEnabled, false))
	})
}

// matchesClaims checks that every pod with a claim sees just the device that it
// was allocated, that no two see the same, and that there is no other instance.
func (n *testNode) matchesClaims(count int) error {
	pods, published, gpus := n.ownPods(), n.published(), n.gpuNode().Status.GPUs
	errs := []error{equal("the pods", len(pods), count)}
	users, instances := map[string]string{}, 0
	for _, pod := range pods {
		if pod.Spec.NodeName == "" {
			waits := slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Reason == corev1.PodReasonUnschedulable })
			errs = append(errs, equal(pod.Name+" is unschedulable", waits, true))
			continue
		}
		var claim resourceapi.ResourceClaim
		err := n.api.Get(n.ctx, client.ObjectKey{Namespace: pod.Namespace, Name: pod.Status.ExtendedResourceClaimStatus.ResourceClaimName}, &claim)
		if err != nil || claim.Status.Allocation == nil || !podReady(&pod) {
			return fmt.Errorf("pod %s is not running with a claim", pod.Name)
		}
		device, found := published[claim.Status.Allocation.Devices.Results[0].Device]
		if !found {
			return fmt.Errorf("the device of pod %s is not published", pod.Name)
		}
		gpu := gpus[slices.IndexFunc(gpus, func(g v1alpha1.GPU) bool { return g.UUID == gpuOf(device) })]
		logs, want := n.logs(&pod), gpu.UUID
		seen := instancePattern.FindAllString(logs, -1)
		if profile, partition := device.Attributes["profile"]; partition {
			i := slices.IndexFunc(gpu.Instances, func(i v1alpha1.Instance) bool {
				return i.Profile == *profile.StringValue && strings.HasSuffix(device.Name, fmt.Sprint("-", i.Start))
			})
			if instances++; i < 0 {
				return fmt.Errorf("%s has no instance", device.Name)
			}
			want = gpu.Instances[i].UUID
		} else {
			seen, errs = append(seen, uuidsIn(logs)...), append(errs, equal("MIG is on under "+pod.Name, gpu.MIGEnabled, false))
		}
		errs = append(errs, equal("what "+pod.Name+" sees", strings.Join(slices.Compact(seen), " "), want), equal("the other user of "+want, users[want], ""))
		users[want] = pod.Name
	}
	return errors.Join(append(errs, equal("the instances", len(strings.Fields(n.instances())), instances))...)
}
