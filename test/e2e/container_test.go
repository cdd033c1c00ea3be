package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpuwright/gpuwright/api/gpuwright/v1alpha1"
	nvidiav1 "github.com/gpuwright/gpuwright/api/nvidia/v1"
	nvidiav1alpha1 "github.com/gpuwright/gpuwright/api/nvidia/v1alpha1"
	"github.com/gpuwright/gpuwright/internal/lab"
	"github.com/gpuwright/gpuwright/internal/lab/driverimage"
	"github.com/gpuwright/gpuwright/internal/lab/labtest"
)

func TestDriverlessNodeRunsTheExamplePod(t *testing.T) {
	c := realDriverLab.whole(t)
	c.useNamespace()
	version, _ := c.versions()
	c.runExample()
	n := c.node("l4-0")
	c.must(errors.Join(
		equal("the driver's owner", n.gpuNode().Status.Driver.Owner, v1alpha1.DriverOwnerContainer),
		// Another test leaves this pod on a mirror's image.
		contains(n.driverPod().Spec.Containers[0].Image, "/nvidia/driver:"+version+"-ubuntu24.04")))

	n.reboot()
	n.awaitDriver(version)
	c.must(equal("the GPUs seen after a reboot", len(n.pod().gpus(2).seenGPUs()), 2))
}

func TestHostDriverGetsNoContainer(t *testing.T) {
	n := realLab.take(t, "a30-0")
	n.eventually("the operator's choice", func() error { return equal("it is made", n.gpuNode().Spec.Driver != nil, true) })
	n.must(errors.Join(
		equal("the assignment", *n.gpuNode().Spec.Driver, v1alpha1.DriverAssignment{}),
		equal("the driver pods", len(n.driverPods()), 0),
		equal("the upgrade state", n.object().Labels[upgradeState], "")))
}

func TestLoadedDriverOutlivesItsPodAndGpuwrightsUpgrade(t *testing.T) {
	labtest.Long(t)
	c := realDriverLab.whole(t)
	c.useNamespace()
	version, _ := c.versions()
	n := c.node("l4-0")
	holder := n.pod().gpus(1).working().deployed()
	pod, agent, loads, w := n.driverPod(), n.agent(), n.loads(), c.witness()

	// The mirror gives the operator and the agent another image, as a new release would.
	c.must(c.lab.Install(c.ctx, "--wait", "--force-conflicts", "--set", "driver.version="+version, "--set", "imageMirror="+driverimage.Mirror,
		"--set", "daemonsets.labels.release=next,daemonsets.rollingUpdate.maxUnavailable=100%", "--set", "driver.env[0].name=HTTPS_PROXY,driver.env[0].value=http://proxy.invalid:3128"))
	c.must(contains(n.agent(agent.UID).Spec.Containers[0].Image, driverimage.Mirror))
	c.must(c.api.Delete(c.ctx, n.gpuNode()))
	n.awaitDriver(version)
	c.awaitPolicy(policyName, nvidiav1.StateReady)
	c.must(equal("the driver pod", n.driverPod().UID, pod.UID))

	// Its container cannot unload a driver in use, and would wait to be killed.
	c.must(c.api.Delete(c.ctx, pod, client.GracePeriodSeconds(3)))
	n.awaitProblem(v1alpha1.ReasonDriverStarting)
	n.awaitDriver(version)
	successor := n.driverPod()
	c.must(errors.Join(
		contains(fmt.Sprint(successor.Spec.Containers[0].Image, successor.Spec.Containers[0].Env), driverimage.Mirror+"/nvidia/driver:", "https_proxy"),
		equal("the loads", n.loads(), loads),
		equal("the nodes disrupted", w.saw().began, ""),
		equal("the GPUs of a new pod", len(n.pod().gpus(1).seenGPUs()), 1)))
	c.requireUndisturbed(holder)

	c.must(c.lab.Install(c.ctx, "--wait", "--force-conflicts", "--set", "driver.version="+version+",daemonsets.rollingUpdate.maxUnavailable=100%"))
	c.awaitPolicy(policyName, nvidiav1.StateReady)
}

func (c *cluster) configMap(name string, data map[string]string) {
	c.t.Helper()
	c.create(&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: lab.Namespace, Name: name}, Data: data})
}

// driverObject makes an NVIDIADriver for the nodes labelled driver=name, or the default one.
func (c *cluster) driverObject(name, spec string) *nvidiav1alpha1.NVIDIADriver {
	c.t.Helper()
	object := &nvidiav1alpha1.NVIDIADriver{ObjectMeta: metav1.ObjectMeta{Name: name}}
	if object.Spec.Default = name == "default"; !object.Spec.Default {
		object.Spec.NodeSelector = map[string]string{"driver": name}
	}
	c.must(json.Unmarshal([]byte(spec), &object.Spec))
	c.create(object)
	return object
}

func (c *cluster) awaitDriverObject(object *nvidiav1alpha1.NVIDIADriver, state nvidiav1.State, parts ...string) {
	c.t.Helper()
	c.eventually("NVIDIADriver "+object.Name+" to be "+string(state), func() error {
		c.must(c.api.Get(c.ctx, client.ObjectKeyFromObject(object), object))
		return errors.Join(equal("the state", object.Status.State, state), contains(fmt.Sprint(object.Status.Conditions), parts...))
	})
}

func TestDriverWithSidecarsAndOptionsOnRHEL(t *testing.T) {
	labtest.Long(t)
	c := realDriverLab.whole(t)
	c.useNamespace()
	version, _ := c.versions()
	c.configMap("options", map[string]string{"nvidia.conf": "\ufeff# For profiling\r\nNVreg_RestrictProfilingToAdminUsers=0\r\n\r\n"})
	c.configMap("repositories", map[string]string{"mirror.repo": "[mirror]"})
	c.configMap("certificates", map[string]string{"company.pem": "a certificate"})
	c.driverObject("default", `{"version":"`+version+`"}`)
	special := c.driverObject("special", `{"nodeSelector":{"driver":"special"},"rdma":{"enabled":true},"gds":{"enabled":true},"gdrcopy":{"enabled":true},
		"kernelModuleConfig":{"name":"options"},"repoConfig":{"name":"repositories"},"certConfig":{"name":"certificates"}}`)
	c.editPolicy(`{"driver":{"useNvidiaDriverCRD":true}}`)

	n := c.visit("h100x8+no-driver+rhel", "hold:NoSchedule")
	n.label(map[string]string{"driver": "special"})
	c.run("kubectl", "taint", "node", n.name, "hold-")
	n.awaitProblem(v1alpha1.ReasonDriverStarting, "Mellanox", "useHostMofed")
	c.must(os.WriteFile(n.path("/run/mellanox/drivers/.driver-ready"), nil, 0o644))
	n.awaitDriver(driverimage.Default)
	c.awaitDriverObject(special, nvidiav1.StateReady)
	pod := n.driverPod()
	parameters, err := os.ReadFile(n.path("/proc/driver/nvidia/params"))
	c.must(errors.Join(err,
		equal("the containers", len(pod.Spec.Containers), 4),
		contains(pod.Spec.Containers[0].Image, "-rhel9"),
		contains(string(parameters), "RestrictProfilingToAdminUsers: 0"),
		equal("the fabric step", n.step(v1alpha1.StepFabric).Result, v1alpha1.StepPassed),
		contains(c.run("kubectl", "exec", "--namespace", lab.Namespace, pod.Name, "--", "cat", "/etc/yum.repos.d/mirror.repo", "/etc/pki/ca-trust/extracted/pem/company.pem"), "[mirror]a certificate"),
		contains(n.pod().gpus(1).script("nvidia-smi && ls /dev").output(), "gdrdrv", "nvidia-fs15")))

	// The sidecars' modules pin the driver's, and must not keep it from being replaced.
	c.must(c.patch(special, `{"spec":{"version":"`+driverimage.Previous+`","gds":null}}`))
	n.awaitDriver(driverimage.Previous)
	c.must(equal("the containers", len(n.driverPod().Spec.Containers), 3))
}

func TestOnePolicyServesMixedSystems(t *testing.T) {
	labtest.Long(t)
	c := virtualDriverLab.whole(t)
	version, _ := c.versions()
	nodes := map[string]*testNode{}
	for trait, tag := range map[string]string{"ubuntu22": "ubuntu22.04", "rhel": "rhel9", "sles": "sles15.6"} {
		nodes[tag] = c.visit("t4x1+no-driver+" + trait)
	}
	own := c.visit("t4x1")
	for tag, n := range nodes {
		n.awaitDriver(version)
		image := "nvcr.io/nvidia/driver:" + version + "-" + tag
		c.must(errors.Join(equal("the image", n.driverPod().Spec.Containers[0].Image, image), contains(c.run("gpuwright", "images"), image)))
	}
	own.awaitOffered(1)
	c.must(equal("the driver pods beside a host's driver", len(own.driverPods()), 0))

	// Opting out takes the driver away, as a disruption.
	w, leaving := c.witness(), nodes["rhel9"]
	leaving.label(map[string]string{"nvidia.com/gpu.deploy.driver": "false"})
	leaving.awaitProblem(v1alpha1.ReasonNoDriver)
	c.must(errors.Join(equal("its driver pods", len(leaving.driverPods()), 0), equal("its phases", w.saw().phases[leaving.name], emptying+" Unloading")))
}

func TestNVIDIADriversDivideTheFleet(t *testing.T) {
	c := virtualDriverLab.whole(t)
	version, _ := c.versions()
	n, w := c.node("l4-1"), c.witness()
	pod := n.driverPod()
	t.Cleanup(func() {
		n.label(map[string]string{"driver": "", "old": ""})
		n.awaitDriver(version)
	})
	fallback := c.driverObject("default", `{"version":"`+version+`"}`)
	c.awaitDriverObject(fallback, nvidiav1.StateIgnored, "useNvidiaDriverCRD")

	c.editPolicy(`{"driver":{"useNvidiaDriverCRD":true}}`)
	c.awaitDriverObject(fallback, nvidiav1.StateReady)
	n.awaitLabels(map[string]string{"nvidia.com/gpu-operator.driver.owner": "default"})

	legacy := c.driverObject("legacy", `{"version":"`+driverimage.Legacy+`"}`)
	rival := c.driverObject("rival", `{"version":"`+driverimage.Legacy+`"}`)
	c.must(c.patch(rival, `{"spec":{"nodeSelector":{"driver":null,"old":"true"}}}`))
	c.awaitDriverObject(rival, nvidiav1.StateReady, "No node needs")
	n.label(map[string]string{"driver": "legacy", "old": "true"})
	c.awaitDriverObject(legacy, nvidiav1.StateNotReady, "ConflictingNodeSelector", "legacy, rival")
	c.awaitPolicy(policyName, nvidiav1.StateNotReady, "DriverConflict on l4-1")
	c.must(errors.Join(equal("the driver pod so far", n.driverPod().UID, pod.UID), equal("the nodes disrupted so far", w.saw().began, "")))

	c.must(c.api.Delete(c.ctx, rival))
	n.awaitDriver(driverimage.Legacy)
	c.awaitDriverObject(legacy, nvidiav1.StateReady)
	c.must(equal("the nodes disrupted", w.saw().began, "l4-1"))
}

func TestAnotherOperatorsMatchingDriverIsAdopted(t *testing.T) {
	c := virtualDriverLab.whole(t)
	c.useNamespace()
	version, _ := c.versions()
	n := c.node("l4-2")
	n.pod().gpus(1).working().deployed()
	loads, w := n.loads(), c.witness()
	leaveBehind := func(digest string) {
		t.Helper()
		c.must(c.api.Delete(c.ctx, n.driverPod(), client.GracePeriodSeconds(1)))
		n.label(map[string]string{"nvidia.com/gpu.deploy.operands": "false"})
		n.eventually("our pods to go", func() error {
			return errors.Join(c.api.DeleteAllOf(c.ctx, &corev1.Pod{}, client.InNamespace(lab.Namespace), client.MatchingFields{"spec.nodeName": n.name}, client.GracePeriodSeconds(1)),
				equal("their number", len(n.ourPods(nil)), 0))
		})
		c.must(errors.Join(os.WriteFile(n.path("/run/nvidia/nvidia-driver.state"), []byte(digest+"\n"), 0o644), c.api.Delete(c.ctx, n.gpuNode())))
		n.label(map[string]string{"nvidia.com/gpu.deploy.operands": ""})
	}

	leaveBehind("3829104756")
	n.awaitDriver(version)
	c.must(errors.Join(equal("the loads", n.loads(), loads), equal("the nodes disrupted", w.saw().began, "")))

	// A module of unknown settings is no driver, and is replaced rather than taken for one.
	leaveBehind("")
	n.eventually("a reload", func() error { return equal("the loads", n.loads(), loads+1) })
	n.awaitDriver(version)
	c.must(equal("the phases", w.saw().phases[n.name], emptying+" "+changing))
}
