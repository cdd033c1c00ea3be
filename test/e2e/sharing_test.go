package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpuwright/gpuwright/api/gpuwright/v1alpha1"
	"github.com/gpuwright/gpuwright/internal/lab"
	"github.com/gpuwright/gpuwright/internal/lab/labtest"
)

const (
	shared    = "nvidia.com/gpu.shared"
	migConfig = "nvidia.com/mig.config"
)

func (n *testNode) poolManifest(gpus string) string {
	pools := ""
	if gpus != "" {
		// The nodes that other tests take down must not use up the budget.
		pools = `,"spec":{"rollout":{"maxUnavailable":"100%"},"pools":[{"name":"` + n.name + `","nodeSelector":{"kubernetes.io/hostname":"` + n.name + `"},"gpus":` + gpus + `}]}`
	}
	return `{"apiVersion":"nvidia.com/v1","kind":"ClusterPolicy","metadata":{"name":"` + policyName + `"}` + pools + `}`
}

func (n *testNode) applyPool(gpus string) {
	n.t.Helper()
	n.must(n.api.Patch(n.ctx, n.policy(policyName), client.RawPatch(types.ApplyPatchType, []byte(n.poolManifest(gpus))), client.FieldOwner(n.name)))
}

// pool gives the node a pool of its own until the test ends, beside those of other tests.
func (n *testNode) pool(gpus string) {
	n.t.Helper()
	n.applyPool(gpus)
	n.t.Cleanup(func() {
		n.removeWorkloads()
		n.applyPool("")
	})
}

func (c *cluster) removeWorkloads() {
	c.must(errors.Join(c.api.DeleteAllOf(c.ctx, &appsv1.Deployment{}, client.InNamespace(c.namespace)), c.api.DeleteAllOf(c.ctx, &corev1.Pod{}, client.InNamespace(c.namespace))))
}

// awaitResources waits until the node has exactly these allocatable, as in "gpu=2 mig-1g.10gb=7".
func (n *testNode) awaitResources(want string) {
	n.t.Helper()
	n.eventually("the resources of "+n.name, func() error {
		var got []string
		for name, quantity := range n.object().Status.Allocatable {
			if strings.Contains(string(name), "/") && name != v1alpha1.ResourceAllGPUs && !quantity.IsZero() {
				got = append(got, strings.TrimPrefix(string(name), "nvidia.com/")+"="+quantity.String())
			}
		}
		slices.Sort(got)
		return equal("the list", strings.Join(got, " "), want)
	})
}

// awaitLayout waits for the condition of the current spec to have a reason, in words with the given parts.
func (n *testNode) awaitLayout(reason v1alpha1.Reason, parts ...string) {
	n.t.Helper()
	n.eventually("the layout of "+n.name+" to be "+string(reason), func() error {
		node := n.gpuNode()
		applied := meta.FindStatusCondition(node.Status.Conditions, v1alpha1.ConditionLayout)
		if applied == nil || applied.ObservedGeneration != node.Generation {
			return errors.New("the condition is not current")
		}
		return errors.Join(equal("the reason", applied.Reason, string(reason)), contains(applied.Message, parts...))
	})
}

var instancePattern = regexp.MustCompile(`MIG-[0-9a-f-]{36}`)

// asking is a pod that works on its devices, and lists them.
func (n *testNode) asking(resource corev1.ResourceName, count int) podBuilder {
	return n.pod().limit(resource, count).working()
}

// devices reads as "2" for the GPU of that index, and "0:3g.40gb" for an instance of GPU 0.
func (n *testNode) devices(pod *corev1.Pod) string {
	n.t.Helper()
	held, gpus := n.heldGPUs(pod), n.gpuNode().Status.GPUs
	instances := instancePattern.FindAllString(n.logs(pod), -1)
	var seen []string
	for _, gpu := range gpus {
		if slices.Contains(held, gpu.UUID) && !gpu.MIGEnabled {
			seen = append(seen, fmt.Sprint(gpu.Index))
		}
		for _, instance := range gpu.Instances {
			if slices.Contains(instances, instance.UUID) {
				seen = append(seen, fmt.Sprintf("%d:%s", gpu.Index, instance.Profile))
			}
		}
	}
	return strings.Join(seen, " ")
}

// planPool gives the node's changes and its evictions.
func (n *testNode) planPool(gpus string) (changes, evictions string) {
	n.t.Helper()
	file := filepath.Join(n.t.TempDir(), "policy.json")
	n.must(os.WriteFile(file, []byte(n.poolManifest(gpus)), 0o644))
	var output struct{ Nodes []plannedNode }
	n.must(json.Unmarshal([]byte(n.run("gpuwright", "plan", "-f", file, "-o", "json")), &output))
	node := output.Nodes[slices.IndexFunc(output.Nodes, func(node plannedNode) bool { return node.Name == n.name })]
	return fmt.Sprintf("%s", node.Changes), plan{n.name: node}.evictions(n.name)
}

func (c *cluster) requireRunning(pods ...*corev1.Pod) {
	c.t.Helper()
	for _, pod := range pods {
		now := c.refresh(pod)
		c.must(equal("pod "+pod.Name+" is untouched", now.DeletionTimestamp == nil && podReady(now) && now.Status.ContainerStatuses[0].RestartCount == 0, true))
	}
}

func TestEveryModeAtOnce(t *testing.T) {
	n := realLab.take(t, "h100-0")
	const others = `
		{"select":{"indexes":[1]},"mig":{"1g.20gb":2},"timeSlicing":{"replicas":2}},
		{"select":{"indexes":[2]},"timeSlicing":{"replicas":4}},
		{"select":{"indexes":[3]},"mps":{"replicas":2},"resourceName":"example.com/half"},
		{"select":{"indexes":[4,5,6]},"hidden":true}]`
	n.pool(`[{"select":{"indexes":[0]},"mig":{"3g.40gb":1,"2g.20gb":2}},` + others)
	n.awaitResources("example.com/half=2 gpu.shared=4 gpu=1 mig-1g.20gb.shared=4 mig-2g.20gb=2 mig-3g.40gb=1")

	pods := map[string]*corev1.Pod{}
	for want, resource := range map[string]corev1.ResourceName{
		"0:3g.40gb": "nvidia.com/mig-3g.40gb", "1:1g.20gb": "nvidia.com/mig-1g.20gb.shared", "2": shared, "3": "example.com/half", "7": v1alpha1.ResourceGPU,
	} {
		pods[want] = n.asking(resource, 1).submit()
	}
	doomed := n.asking("nvidia.com/mig-2g.20gb", 2).deployed()
	n.must(equal("the devices of a pod with two instances", n.devices(doomed), "0:2g.20gb 0:2g.20gb"))
	for want, pod := range pods {
		n.must(equal("the devices of "+pod.Name, n.devices(pod), want))
	}
	n.must(contains(n.run("gpuwright", "status", n.name), "3g.40gb", "MPS", "hidden"))

	// Only the instances that go lose their users, even on the same GPU.
	next := `[{"select":{"indexes":[0]},"mig":{"3g.40gb":1,"1g.10gb":4}},` + others
	changes, evictions := n.planPool(next)
	n.must(errors.Join(contains(changes, "GPU 0", "1g.10gb: 4"), equal("the planned evictions", evictions, doomed.Name)))
	w := n.witness()
	n.applyPool(next)
	n.awaitResources("example.com/half=2 gpu.shared=4 gpu=1 mig-1g.10gb=4 mig-1g.20gb.shared=4 mig-3g.40gb=1")
	n.must(errors.Join(
		equal("the evictions", w.saw().evicted, doomed.Name),
		equal("the devices of a new pod", n.devices(n.asking("nvidia.com/mig-1g.10gb", 1).submit()), "0:1g.10gb")))
	n.requireRunning(slices.Collect(maps.Values(pods))...)
	n.requireUndisturbed(pods["0:3g.40gb"])
}

func TestLayoutIsBackAfterARebootBeforeAnythingIsOffered(t *testing.T) {
	labtest.Long(t)
	t.Parallel()
	// Hopper forgets the mode. Ampere keeps it, and needs a reset to change it.
	for name, profile := range map[string]string{"h100-1": "3g.40gb", "a100-40-0": "3g.20gb"} {
		t.Run(name, func(t *testing.T) {
			n := realLab.take(t, name)
			n.pool(`[{"select":{"indexes":[0]},"mig":{"` + profile + `":2}}]`)
			want := "gpu=7 mig-" + profile + "=2"
			n.awaitResources(want)
			n.reboot()
			n.awaitLayout("Applied")
			n.awaitResources(want)
			logs := n.logs(n.agent())
			n.must(errors.Join(
				contains(logs, "resource=nvidia.com/gpu devices=7"),
				equal("all eight were offered", strings.Contains(logs, "devices=8"), false),
				equal("the devices of a pod", n.devices(n.asking(corev1.ResourceName("nvidia.com/mig-"+profile), 1).submit()), "0:"+profile)))
		})
	}
}

func TestPluginConfigChangesLive(t *testing.T) {
	c := virtualLab.whole(t)
	c.useNamespace()
	n := c.node("t4-0")
	config := func(replicas int, rename bool) string {
		return fmt.Sprintf("version: v1\nsharing: {timeSlicing: {renameByDefault: %t, resources: [{name: nvidia.com/gpu, replicas: %d}]}}", rename, replicas)
	}
	edit := func(text string) {
		patch, err := json.Marshal(map[string]map[string]string{"data": {"sliced": text}})
		c.must(errors.Join(err, c.patch(&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: lab.Namespace, Name: "plugin"}}, string(patch))))
	}
	c.configMap("plugin", map[string]string{"sliced": config(4, false)})
	c.editPolicy(`{"devicePlugin":{"config":{"name":"plugin"}}}`)
	t.Cleanup(func() {
		c.removeWorkloads()
		n.label(map[string]string{"nvidia.com/device-plugin.config": ""})
		n.awaitAllOffered()
	})

	// A pod that was given a whole GPU keeps it to itself.
	owner, agent := c.awaitPhase(n.asking(v1alpha1.ResourceGPU, 1).submit(), corev1.PodRunning), n.agent()
	n.label(map[string]string{"nvidia.com/device-plugin.config": "sliced"})
	n.awaitResources("gpu=4")
	n.awaitLayout(v1alpha1.ReasonLayoutWaiting, owner.Name)
	c.must(c.api.Delete(c.ctx, owner))
	n.awaitResources("gpu=8")
	n.awaitLabels(map[string]string{"nvidia.com/gpu.product": "Tesla-T4-SHARED", "nvidia.com/gpu.replicas": "4", "nvidia.com/gpu.count": "2", "nvidia.com/gpu.sharing-strategy": "time-slicing"})

	var pods []*corev1.Pod
	for range 6 {
		pods = append(pods, c.awaitPhase(n.asking(v1alpha1.ResourceGPU, 1).submit(), corev1.PodRunning))
	}
	edit(config(8, false))
	n.awaitResources("gpu=16")
	edit(config(2, false))
	n.awaitResources("gpu=4")
	edit(config(2, true))
	n.awaitResources("gpu.shared=4")
	n.awaitLabels(map[string]string{"nvidia.com/gpu.product": "Tesla-T4", "nvidia.com/gpu.replicas": "2"})
	n.awaitLayout("Applied")

	edit(config(1, true))
	n.awaitLayout(v1alpha1.ReasonLayoutRefused, "key sliced of ConfigMap plugin", "resources[0].replicas", "at least 2")
	c.awaitPolicy(policyName, "notReady", "LayoutRefused on t4-0")
	c.must(errors.Join(
		equal("the GPUs of a pod on the last good config", len(n.pod().limit(shared, 1).seenGPUs()), 1),
		equal("the capacity under the old name", n.object().Status.Capacity.Name(v1alpha1.ResourceGPU, "").Value(), 0),
		equal("the agent", n.agent().UID, agent.UID)))
	c.requireRunning(pods...)

	// The old name leaves the node once it has been retired for some minutes.
	const stateFile = "/var/lib/gpuwright/agent.json"
	earlier := regexp.MustCompile(`"retired": "[^"]+"`).ReplaceAllString(n.read(stateFile), `"retired": "`+time.Now().Add(-10*time.Minute).Format(time.RFC3339)+`"`)
	c.must(os.WriteFile(n.path(stateFile), []byte(earlier), 0o600))
	n.restartAgent()
	n.eventually("the old name to go", func() error {
		_, listed := n.object().Status.Capacity[v1alpha1.ResourceGPU]
		return equal("it is listed", listed, false)
	})
}

func TestReplicasAreOfDistinctGPUsOrAnEventSaysSo(t *testing.T) {
	n := virtualLab.take(t, "t4-0")
	n.pool(`[{"timeSlicing":{"replicas":4,"placement":"Pack"}}]`)
	n.awaitResources("gpu.shared=8")
	var got []string
	for _, count := range []int{1, 1, 1, 2} {
		got = append(got, n.devices(n.asking(shared, count).submit()))
	}
	doubled := n.asking(shared, 2).submit()
	n.must(equal("the pods' GPUs", strings.Join(append(got, n.devices(doubled)), " | "), "0 | 0 | 0 | 0 1 | 1"))
	n.awaitEvent(doubled, "ReplicasOfOneGPU", "asked for 2 replicas and sees 1")
}

func TestLostGPUTakesAllThatIsCarvedFromIt(t *testing.T) {
	n := virtualLab.take(t, "a30-0")
	n.pool(`[{"select":{"indexes":[0]},"mig":{"1g.6gb":2,"2g.12gb":1},"timeSlicing":{"replicas":2}},{"timeSlicing":{"replicas":4}}]`)
	n.awaitResources("gpu.shared=12 mig-1g.6gb.shared=4 mig-2g.12gb.shared=2")
	n.faultGPU("xid=79", 0)
	n.faultGPU("xid=79", 1)
	n.awaitResources("gpu.shared=8")
	n.must(equal("the capacity of the lost instances", n.object().Status.Capacity.Name("nvidia.com/mig-1g.6gb.shared", "").Value(), 4))
}

func TestPreviousLayoutServesWhenANewOneCannot(t *testing.T) {
	n := virtualLab.take(t, "h100-0")
	const before = "gpu=7 mig-3g.40gb=2"
	first := func(mig string) string { return `[{"select":{"indexes":[0]},"mig":` + mig + `}]` }
	n.pool(first(`{"3g.40gb":2}`))
	n.awaitResources(before)
	instances := fmt.Sprint(n.gpuNode().Status.GPUs[0].Instances)

	n.applyPool(first(`{"3g.40gb":2,"2g.20gb":1}`))
	n.awaitLayout(v1alpha1.ReasonLayoutRefused, "GPU 0", "do not fit", "{3g.40gb: 1, 2g.20gb: 1}")
	n.reboot()
	n.awaitLayout(v1alpha1.ReasonLayoutRefused)
	n.must(equal("the instances after a reboot", fmt.Sprint(n.gpuNode().Status.GPUs[0].Instances), instances))

	n.faultGPU("mig-create-fails", 0)
	n.applyPool(first(`{"4g.40gb":1,"2g.20gb":1}`))
	n.awaitLayout(v1alpha1.ReasonLayoutFailed, "back as it was", "creating a 2g.20gb")
	n.awaitResources(before)
	n.must(equal("the instances after a failure", fmt.Sprint(n.gpuNode().Status.GPUs[0].Instances), instances))

	// A pod that may not be evicted is named, and keeps working. So does the agent that takes over half-way.
	bare := n.awaitPhase(n.asking("nvidia.com/mig-3g.40gb", 2).submit(), corev1.PodRunning)
	n.applyPool(first(`{"7g.80gb":1}`))
	n.awaitDisruption(v1alpha1.PhaseEvicting, bare.Name+" has no controller")
	n.restartAgent()
	n.awaitResources("gpu=7")
	n.must(errors.Join(equal("the node is tainted", n.tainted(v1alpha1.TaintDisrupted), false), equal("the GPUs of another pod", len(n.pod().gpus(1).seenGPUs()), 1)))
	n.requireRunning(bare)
	n.must(n.api.Delete(n.ctx, bare))
	n.awaitResources("gpu=7 mig-7g.80gb=1")

	// Nobody is evicted for a change that a process of the host would prevent anyway.
	user := n.awaitPhase(n.asking(v1alpha1.ResourceGPU, 7).submit(), corev1.PodRunning)
	n.faultGPU("busy", 1)
	n.applyPool(`[{"select":{"indexes":[0,1]},"mig":{"7g.80gb":1}}]`)
	n.awaitLayout(v1alpha1.ReasonLayoutWaiting, "GPU 1", "gpu-burn")
	n.must(errors.Join(equal("the pods to evict", len(n.gpuNode().Status.GPUs[1].Change.Evict), 0), n.api.Delete(n.ctx, user)))
	n.fault("clear")
	n.awaitResources("gpu=6 mig-7g.80gb=2")
}

func TestMIGConfigLabelDrivesTheLayout(t *testing.T) {
	c := virtualLab.whole(t)
	c.useNamespace()
	n := c.visit("a100-40x2")
	state := func(name, want string) {
		t.Helper()
		n.label(map[string]string{migConfig: name})
		n.awaitLabels(map[string]string{migConfig + ".state": want})
	}
	n.awaitLabels(map[string]string{migConfig: "all-disabled", migConfig + ".state": "success"})
	state("all-7g", "failed")

	// In a virtual machine, Ampere changes its mode only at a reboot.
	n.fault("no-reset")
	state("all-1g.5gb", "pending")
	n.awaitLayout(v1alpha1.ReasonRebootRequired, "reboot the node")
	n.awaitResources("gpu=2")
	c.editPolicy(`{"migManager":{"env":[{"name":"WITH_REBOOT","value":"true"}]},"rollout":{"maxUnavailable":"100%"}}`)
	n.awaitResources("gpu=14")
	c.must(equal("the boots", n.boots(), 2))
	n.awaitLabels(map[string]string{
		migConfig + ".state": "success", "nvidia.com/gpu.product": "NVIDIA-A100-SXM4-40GB-MIG-1g.5gb", "nvidia.com/gpu.count": "14",
		"nvidia.com/gpu.memory": "4864", "nvidia.com/gpu.multiprocessors": "14", "nvidia.com/gpu.slices.gi": "1", "nvidia.com/gpu.replicas": "1",
	})

	// One name never stands for two sizes, and the labels speak of the new one.
	bare := n.awaitPhase(n.asking(v1alpha1.ResourceGPU, 1).submit(), corev1.PodRunning)
	n.label(map[string]string{migConfig: "all-3g.20gb"})
	n.awaitResources("gpu=2")
	n.awaitLabels(map[string]string{"nvidia.com/gpu.product": "NVIDIA-A100-SXM4-40GB-MIG-3g.20gb", "nvidia.com/gpu.count": "2", migConfig + ".state": "pending"})
	c.must(c.api.Delete(c.ctx, bare))
	n.awaitResources("gpu=4")

	c.configMap("mig", map[string]string{"config.yaml": `{version: v1, mig-configs: {mine: [
		{devices: all, mig-enabled: true, mig-devices: {}},
		{devices: [1], device-filter: "0x20B010DE", mig-enabled: true, mig-devices: {1g.5gb+me: 1, 3g.20gb: 1}}]}}`})
	c.editPolicy(`{"migManager":{"config":{"name":"mig"}}}`)
	t.Cleanup(func() { n.label(map[string]string{migConfig: "all-1g.5gb"}) })
	n.label(map[string]string{migConfig: "mine"})
	n.awaitLayout(v1alpha1.ReasonLayoutRefused, "set mig.strategy to mixed")
	c.must(c.patch(c.policy(policyName), `{"spec":{"mig":{"strategy":"mixed"}}}`))
	n.awaitResources("mig-1g.5gb.me=1 mig-3g.20gb=1")
	n.awaitLabels(map[string]string{
		migConfig + ".state": "success", "nvidia.com/mig.strategy": "mixed", "nvidia.com/gpu.product": "NVIDIA-A100-SXM4-40GB", "nvidia.com/gpu.replicas": "0", "nvidia.com/gpu.slices.gi": "",
		"nvidia.com/mig-1g.5gb.me.product": "NVIDIA-A100-SXM4-40GB-MIG-1g.5gb.me", "nvidia.com/mig-3g.20gb.count": "1", "nvidia.com/mig-3g.20gb.memory": "19968",
	})
	c.must(equal("the empty GPU has a problem", n.gpuNode().Status.GPUs[0].Problem != nil, false))
}
