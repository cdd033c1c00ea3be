package e2e

import (
	"errors"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/prometheus/common/model"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/gpuwright/gpuwright/api/gpuwright/v1alpha1"
	nvidiav1 "github.com/gpuwright/gpuwright/api/nvidia/v1"
	"github.com/gpuwright/gpuwright/internal/lab"
	"github.com/gpuwright/gpuwright/internal/lab/labtest"
)

const (
	onlyFirstGPU = `[{"select":{"indexes":[0]}},{"hidden":true}]`
	smallest     = "nvidia.com/mig-1g.10gb"
	ledgerPath   = "/var/lib/gpuwright/claims.json"
)

func TestOneGPUServesSmallPodsAndThenALargeOne(t *testing.T) {
	n := realLab.take(t, "h100-1")
	n.reserve()
	n.draPool(onlyFirstGPU, 1)
	asked := n.gpuNode().Spec.Layout

	var small []*corev1.Pod
	for range 7 {
		small = append(small, n.asking(smallest, 1).submit())
	}
	seen := sets.New[string]()
	for _, pod := range small {
		n.heldGPUs(pod)
		own := sets.New(instancePattern.FindAllString(n.logs(pod), -1)...)
		n.must(equal("the instances of "+pod.Name, own.Len(), 1))
		seen = seen.Union(own)
	}
	n.must(equal("the instances of all", seen.Len(), 7))

	large := n.asking(v1alpha1.ResourceGPU, 1).submit()
	n.awaitUnschedulable(large, "cannot allocate all claims")
	n.remove(small...)
	n.heldGPUs(large)
	n.awaitInstances("")
	n.must(errors.Join(
		equal("the devices of the large pod", n.devices(large), "0"),
		equal("the layout's source", n.gpuNode().Spec.Layout.Source, asked.Source)))
}

func TestClaimsOutliveALostRecordAndAReboot(t *testing.T) {
	labtest.Long(t)
	n := realLab.take(t, "h100-0")
	n.reserve()
	n.draPool(onlyFirstGPU, 1)
	// It has no process on its instance, so only its claim keeps that from being removed.
	idle := n.pod().limit("nvidia.com/mig-3g.40gb", 1).holding().lasting().named("idle").submit()
	busy := n.load("busy", smallest, 60, 2048)
	n.heldGPUs(idle)
	n.awaitSeries("gpuwright_pod_gpu_activity_ratio", model.LabelSet{"pod": "busy"}, "GPU_I_PROFILE container", "1g.10gb,main=0.6")
	n.awaitSeries("gpuwright_pod_gpu_share_ratio", nil, "pod resource", "busy,nvidia.com/mig-1g.10gb=0.14 idle,nvidia.com/mig-3g.40gb=0.43")
	both := n.instances()

	n.must(os.WriteFile(n.path(ledgerPath), []byte(`{"version":1,"claims":[{"uid`), 0o600))
	n.restartAgent()
	n.awaitEvent(n.gpuNode(), string(v1alpha1.ReasonClaimsSetAside), "claims.json.unreadable")
	n.awaitDRA(1)
	n.must(equal("the instances", n.instances(), both))
	n.requireUndisturbed(idle)
	n.remove(busy)
	kept := strings.Fields(both)[1]
	n.awaitInstances(kept)

	// The boot empties the CDI directory, forgets the MIG mode and moves the majors.
	n.reboot()
	n.eventually("the pod to be back", func() error {
		status := n.refresh(idle).Status.ContainerStatuses[0]
		return equal("it runs anew", status.RestartCount > 0 && status.State.Running != nil, true)
	})
	n.awaitInstances(kept)
	n.must(equal("its devices", n.devices(idle), "0:3g.40gb"))
}

// requireOneMechanism holds the order of its reads, since slices come only after the plugin's devices have gone, and the reverse.
func (n *testNode) requireOneMechanism() {
	n.t.Helper()
	if before := n.allocatable(); before > 0 && len(n.published()) > 0 && n.allocatable() > 0 {
		n.t.Fatal("the GPUs are offered by both the device plugin and DRA")
	}
}

func TestNodeMovesToDRAAndBackWithAPodRunning(t *testing.T) {
	labtest.Long(t)
	n := realLab.take(t, "l4-0")
	n.reserve()
	w := n.witness()
	first := n.asking(v1alpha1.ResourceGPU, 1).deployed()
	successor := func(of *corev1.Pod, throughDRA bool) (next *corev1.Pod) {
		n.eventually("the pod's successor", func() error {
			n.requireOneMechanism()
			for _, pod := range n.ownPods() {
				if pod.Labels["app"] == of.Labels["app"] && pod.UID != of.UID && podReady(&pod) {
					next = &pod
					return equal("it has a claim", pod.Status.ExtendedResourceClaimStatus != nil, throughDRA)
				}
			}
			return errors.New("there is none")
		})
		n.must(equal("its GPUs", len(n.heldGPUs(next)), 1))
		return next
	}

	n.applyDRAPool(`[]`)
	t.Cleanup(func() { n.applyPool("") })
	t.Cleanup(n.removeWorkloads)
	second := successor(first, true)

	// The other GPU has 22.5 GiB.
	share := func(name, memory, load string) *corev1.Pod {
		return n.pod().claiming(memory, "").named(name).script("exec gpu-load " + load).submit()
	}
	modest, greedy := share("modest", "12Gi", "--percent 10 --memory 1024"), share("greedy", "6Gi", "--percent 20 --memory 8192")
	n.awaitSeries("gpuwright_pod_gpu_activity_ratio", nil, "pod", second.Name+"=0 greedy=0.2 modest=0.1")
	n.awaitSeries("gpuwright_pod_gpu_share_ratio", model.LabelSet{"mode": "Memory"}, "pod", "greedy=0.27 modest=0.53")
	n.awaitEvent(greedy, "GPUMemoryOveruse", "its share is 6144 MiB")
	late := share("late", "6Gi", "--percent 1 --memory 1")
	n.awaitUnschedulable(late, "cannot allocate all claims")
	n.remove(late, modest, greedy)

	n.applyPool("")
	successor(second, false)
	n.must(errors.Join(
		equal("the published devices", len(n.published()), 0),
		contains(w.saw().evicted, first.Name, second.Name)))
}

func TestFaultsTaintDevicesAndSparePodsOnOtherGPUs(t *testing.T) {
	n := virtualLab.take(t, "h100-0")
	n.draPool(`[{"select":{"indexes":[0,1]}},{"hidden":true}]`, 2)
	first := n.asking("nvidia.com/mig-2g.20gb", 1).submit()
	n.heldGPUs(first)
	// The scheduler may still count the claims of the node's last test, and pick another place.
	n.eventually("its instance", func() error { return contains(n.instances(), "0:2g.20gb@") })
	held := n.instances()

	n.faultGPU("xid=62", 0)
	n.awaitTaints(0, "gpu.nvidia.com/xid=62")
	n.heldGPUs(n.asking(smallest, 1).submit())
	n.awaitInstances(held + " 1:1g.10gb@6")
	n.requireRunning(first)

	n.run("gpuwright", "cordon", n.name, "--gpu", "1")
	n.awaitTaints(1, "gpuwright.dev/withheld=Cordoned")
	n.run("gpuwright", "uncordon", n.name, "--gpu", "1")
	n.awaitTaints(1, "")
	n.faultGPU("lost", 1)
	n.awaitTaints(1, "gpu.nvidia.com/gpu-lost=")

	// Claims are released whatever state their GPU is in.
	n.removeWorkloads()
	n.eventually("the pods to go", func() error { return equal("their number", len(n.ownPods()), 0) })
	n.mend()
	n.awaitInstances("")
}

func TestGPUThatIsHeldOpenOffersOnlyItsPresentMode(t *testing.T) {
	n := virtualLab.take(t, "h100-0")
	n.draPool(onlyFirstGPU, 1)
	n.faultGPU("busy", 0)
	waiting := n.asking(smallest, 1).submit()
	n.awaitLayout(v1alpha1.ReasonLayoutWaiting, "dynamicMIG", "pid")
	n.remove(waiting)
	next := n.asking(smallest, 1).submit()
	n.awaitUnschedulable(next, "cannot allocate all claims")

	n.fault("clear")
	n.heldGPUs(next)
	// Hiding the GPU disturbs no claim, and leaves no instance behind.
	n.applyDRAPool(`[{"hidden":true}]`)
	n.awaitTaints(0, "gpuwright.dev/withheld=Disrupted")
	n.requireRunning(next)
	n.remove(next)
	n.awaitDRA(0)
	n.awaitInstances("")
}

func TestClaimsThatCannotBeServedSayWhy(t *testing.T) {
	n := virtualLab.take(t, "a30-0")
	n.applyDRAPool(`[{"select":{"indexes":[0]},"mig":{"2g.12gb":3}}]`)
	n.awaitLayout(v1alpha1.ReasonLayoutRefused, "do not fit")
	n.awaitOffered(4)

	n.draPool(`[{"select":{"indexes":[0]},"mig":{"2g.12gb":2}}]`, 4)
	const head = `{"apiVersion":"resource.nvidia.com/v1beta1","kind":`
	refusals := map[*corev1.Pod]string{
		n.pod().claiming("", head+`"VfioDeviceConfig"}`).submit():                          "VfioDeviceConfig is not supported",
		n.pod().claiming("", head+`"ComputeDomainChannelConfig","domainID":"a"}`).submit(): "ComputeDomainChannelConfig is not supported",
		n.pod().claiming("4Gi", head+`"GpuConfig","sharing":{"strategy":"MPS"}}`).submit(): "claim all of its memory",
	}
	for pod, words := range refusals {
		n.awaitEvent(pod, "FailedPrepareDynamicResources", words)
	}
	// Ampere keeps its mode, and fixed instances are published as they are.
	n.must(errors.Join(
		equal("the devices of a pod", n.devices(n.asking("nvidia.com/mig-2g.12gb", 1).submit()), "0:2g.12gb"),
		equal("the published devices", len(n.published()), 5)))
}

func TestOlderKubernetesGetsWhatIsSafe(t *testing.T) {
	labtest.Long(t)
	older := &sharedLab{options: lab.Options{Nodes: "h100x3", KubernetesVersion: "1.34", NoInstall: true}}
	c := older.whole(t)
	c.useNamespace()
	n := c.node("h100-0")
	n.applyDRAPool(`[{"select":{"indexes":[2]},"mig":{"3g.40gb":2}}]`)
	n.awaitDRA(3)
	c.awaitPolicyCondition(nvidiav1.ConditionDRAIncomplete, "DRAExtendedResource", "DRAPartitionableDevices")
	notices := n.gpuNode().Status.DRA.Notices
	n.must(errors.Join(
		equal("the published devices", len(n.published()), 4),
		equal("the notices", len(notices), 3),
		equal("one tells of shares", slices.ContainsFunc(notices, func(p v1alpha1.Problem) bool { return strings.Contains(p.Fix, "DRAConsumableCapacity") }), true)))

	n.faultGPU("xid=62", 0)
	n.eventually("the GPU to go unpublished", func() error { return equal("the published devices", len(n.published()), 3) })
	n.must(equal("the devices of a claim", n.devices(n.pod().claiming("", "").working().submit()), "1"))
}
