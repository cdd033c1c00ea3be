package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	nodev1 "k8s.io/api/node/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpuwright/gpuwright/api/gpuwright/v1alpha1"
	nvidiav1 "github.com/gpuwright/gpuwright/api/nvidia/v1"
	"github.com/gpuwright/gpuwright/internal/lab"
	"github.com/gpuwright/gpuwright/internal/lab/driverimage"
	"github.com/gpuwright/gpuwright/internal/lab/labtest"
	"github.com/gpuwright/gpuwright/internal/migrate"
)

// One node has its driver from a container, and the other from its host.
func startMigrationLab(t *testing.T) *cluster {
	labtest.RequireReal(t)
	t.Parallel()
	turns <- struct{}{}
	t.Cleanup(func() { <-turns })
	c := connect(t, labtest.Start(t, lab.Options{Nodes: "cpu,l4x4+no-driver,a30x4", Real: true, Brisk: true, NoInstall: true}))
	c.useNamespace()
	return c
}

func TestMoveFromNVIDIAsOperator(t *testing.T) {
	t.Parallel()
	t.Run("Helm", moveWithHelm)
	t.Run("GitOps", moveWithGitOps)
}

func moveWithHelm(t *testing.T) {
	c := startMigrationLab(t)
	m := c.besideNVIDIA(helmReleases{c})
	pilot := m.nodes[0]
	loads, labels := pilot.loads(), pilot.object().Labels

	m.startPilot()
	m.handOver(pilot)
	c.must(equal("the other node's labels", fmt.Sprint(m.nodes[1].object().Labels), fmt.Sprint(m.labels[m.nodes[1].name])))
	_, refusal := c.try("gpuwright", "migrate", "adopt")
	c.must(contains(fmt.Sprint(refusal), "still needed on a30-0"))
	m.requireServing("the pilot")
	c.run("gpuwright", "doctor")

	// Uninstalling a pilot hands its nodes back, as removing the label does.
	c.run("helm", "uninstall", "--wait", "--namespace", lab.Namespace, lab.Release)
	m.awaitHandedBack(pilot)
	c.must(errors.Join(equal("the labels after the hand-back", fmt.Sprint(pilot.object().Labels), fmt.Sprint(labels)), equal("what is NVIDIA's", m.ofNVIDIA(), m.untouched)))
	m.requireServing("the hand-back")

	m.startPilot()
	m.finish()
	c.must(errors.Join(equal("the loads of the driver", pilot.loads(), loads), equal("Node Feature Discovery stays", m.hasNFD(), false)))

	// What the pods hold is listed, and they keep it.
	output := c.run("sh", "-c", "helm uninstall --wait --namespace "+lab.Namespace+" "+lab.Release+" 2>&1")
	c.must(contains(output, "Not undone: a30-0: The CDI spec and its hook stay", "Not undone: l4-0: The driver's pod stops", "The RuntimeClass nvidia stays"))
	for _, n := range m.nodes {
		n.requireNothingOfOurs()
	}
	m.restartContainers(m.nodes[1])
	c.endWorkloads()
	c.requireCleanSecondInstall(m.nodes[1])
}

func moveWithGitOps(t *testing.T) {
	labtest.Long(t)
	c := startMigrationLab(t)
	apps := &applications{cluster: c}
	m := c.besideNVIDIA(apps)
	pilot := m.nodes[0]
	selective := m.nodes[1].pod()
	selective.pod.Spec.NodeSelector["feature.node.kubernetes.io/cpu-cpuid.AMX"] = "true"
	needsNFD := selective.deployment()

	m.startPilot()
	m.handOver(pilot)
	m.requireServing("the pilot")

	// NVIDIA's pod would replace a driver that ours has loaded, so this time the node is emptied first.
	apps.install(theirs, "--set=driver.version="+driverimage.Previous)
	pilot.awaitDriver(driverimage.Previous)
	m.awaitReplaced(pilot, plain, classed)
	pilot.label(map[string]string{v1alpha1.LabelPilot: ""})
	m.awaitHandedBack(pilot)
	m.awaitReplaced(pilot, plain, classed)
	m.requireServing("the hand-back")

	c.must(contains(fmt.Sprint(m.report().NFD), "Deployment "+c.namespace+"/"+needsNFD.Name))
	m.finish()
	c.must(errors.Join(equal("the driver", pilot.gpuNode().Status.Driver.Version, driverimage.Previous), equal("Node Feature Discovery stays", m.hasNFD(), true)))

	c.endWorkloads()
	c.must(contains(c.run("gpuwright", "uninstall", "--yes"), "Kept: ConfigMap gpuwright-drivers"))
	// A sync in between must not bring it back.
	apps.install(ours, m.values...)
	apps.remove(ours)
	for _, n := range m.nodes {
		n.requireNothingOfOurs()
	}
	c.must(equal("the module is loaded", pilot.exists("/sys/module/nvidia"), false))
	c.run("gpuwright", "uninstall", "--yes", "--purge", "--namespace", lab.Namespace)
	c.eventually("the CRDs to go", func() error { return equal("they are", c.run("kubectl", "get", "crds", "--output=name"), "") })
}

func (c *cluster) endWorkloads() {
	c.t.Helper()
	c.removeWorkloads()
	c.eventually("the pods to go", func() error { return equal("their number", len(c.ownPods()), 0) })
}

// startPilot installs Gpuwright, which must touch nothing of NVIDIA's.
func (m *move) startPilot() {
	m.t.Helper()
	report := m.report()
	m.must(errors.Join(
		contains(fmt.Sprint(report.Operands), "nvidia-driver-daemonset nvcr.io/nvidia/driver:", "nvidia-device-plugin-daemonset"),
		contains(fmt.Sprint(report.Fields), "driver.{repository,image,version}: honoured", "toolkit.image: not needed"),
		contains(m.run("gpuwright", "migrate"), "evicted, node by node", m.pods[m.nodes[0].name][classed].Name, "operator.exclusive")))
	m.untouched = m.ofNVIDIA()
	m.deployer.install(ours, "--set=operator.exclusive=false")
	m.eventually("the pilot's operator to act", func() error {
		return m.api.Get(m.ctx, client.ObjectKey{Namespace: lab.Namespace, Name: "gpuwright-agent"}, &appsv1.DaemonSet{})
	})
}

// ofNVIDIA is what a pilot must leave alone.
func (m *move) ofNVIDIA() string {
	var crd apiextensionsv1.CustomResourceDefinition
	var class nodev1.RuntimeClass
	m.must(errors.Join(m.api.Get(m.ctx, client.ObjectKey{Name: "clusterpolicies.nvidia.com"}, &crd), m.api.Get(m.ctx, client.ObjectKey{Name: "nvidia"}, &class)))
	return fmt.Sprint(crd.Generation, class.UID, m.policy(policyName).Status,
		m.run("kubectl", "get", "service", "nvidia-dcgm-exporter", "--namespace", lab.Namespace, "--output=jsonpath={.metadata.resourceVersion}"))
}

func (m *move) report() (report migrate.Report) {
	m.t.Helper()
	m.must(json.Unmarshal([]byte(m.run("gpuwright", "migrate", "--output=json")), &report))
	return report
}

func (m *move) handOver(nodes ...*testNode) {
	m.t.Helper()
	for _, n := range nodes {
		n.label(map[string]string{v1alpha1.LabelPilot: "true"})
	}
	for _, n := range nodes {
		n.awaitAllOffered()
		n.eventually("only the toolkit to be NVIDIA's on "+n.name, func() error {
			return equal("NVIDIA's pods", fmt.Sprint(m.theirPods(n)), "[nvidia-container-toolkit-daemonset]")
		})
	}
	m.must(equal("what is NVIDIA's", m.ofNVIDIA(), m.untouched))
	m.must(equal("the toolkit could restart", nodes[0].exists("/run/nvidia/validations/driver-ready"), true))
}

func (m *move) awaitHandedBack(n *testNode) {
	m.t.Helper()
	n.eventually("the node to be NVIDIA's", func() error {
		return equal("its GPUNode", fmt.Sprint(n.gpuNode().Spec.Disruption, n.gpuNode().Name), "<nil>")
	})
	n.requireNothingOfOurs(v1alpha1.ResourceGPU)
	m.must(errors.Join(equal("NVIDIA's pods", len(m.theirPods(n)), 3), equal("the agent's state stays", n.exists("/var/lib/gpuwright/agent.json"), false)))
	n.eventually("NVIDIA's plugin to offer the GPUs", func() error { return equal("allocatable", n.allocatable(), 4) })
}

// finish takes the steps from a pilot to a cluster without NVIDIA's operator.
func (m *move) finish() {
	m.t.Helper()
	m.handOver(m.nodes...)
	m.requireServing("the hand-over of all nodes")

	before := m.policy(policyName)
	m.must(contains(m.run("gpuwright", "migrate", "adopt", "--dry-run"), "Give ClusterPolicy cluster-policy"))
	m.must(equal("what is NVIDIA's after a dry run", m.ofNVIDIA(), m.untouched))
	m.run("gpuwright", "migrate", "adopt")
	file := filepath.Join(m.t.TempDir(), "values.yaml")
	m.must(os.WriteFile(file, []byte(m.run("gpuwright", "migrate", "values")), 0o644))
	m.run("gpuwright", "check", file)
	m.values = []string{"--values=" + file}
	m.deployer.install(ours, m.values...)
	m.deployer.remove(theirs)

	for _, n := range m.nodes {
		m.awaitReplaced(n, classed)
	}
	m.eventually("the last of NVIDIA's operands to go", func() error {
		report := m.report()
		return errors.Join(
			equal("the operands", len(report.Operands), 0),
			equal("steps are left", slices.ContainsFunc(report.Steps, func(step migrate.Step) bool { return !step.Done }), false),
			equal("the condition is there", meta.FindStatusCondition(m.policy(policyName).Status.Conditions, nvidiav1.ConditionMigrationIncomplete) != nil, false))
	})
	after := m.awaitPolicy(policyName, nvidiav1.StateReady, "2 ready")
	for _, n := range m.nodes {
		n.awaitAllOffered()
		n.awaitLabels(map[string]string{"nvidia.com/gpu.deploy.device-plugin": "true", "nvidia.com/gpu.deploy.container-toolkit": "true"})
		n.must(equal("NVIDIA's handlers stay", n.exists("/etc/containerd/before.toml"), false))
	}
	m.must(errors.Join(
		equal("the policy", after.UID, before.UID),
		equal("the driver's version", after.Spec.Driver.Version, before.Spec.Driver.Version),
		equal("the rules for evictions are the same", equality.Semantic.DeepEqual(after.Spec.Driver.UpgradePolicy.PodDeletion.TimeoutSeconds, before.Spec.Driver.UpgradePolicy.PodDeletion.TimeoutSeconds), true),
		contains(m.run("kubectl", "get", "configmap", "plugin-config", "--namespace", lab.Namespace, "--output=yaml"), "version: v1", "app.kubernetes.io/name: gpuwright")))
	m.requireServing("the move")
}

func (m *move) hasNFD() bool {
	return m.api.Get(m.ctx, client.ObjectKey{Namespace: lab.Namespace, Name: theirs + "-node-feature-discovery-worker"}, &appsv1.DaemonSet{}) == nil
}

// theirPods are named by their DaemonSets.
func (m *move) theirPods(n *testNode) []string {
	sets := map[string]bool{}
	for _, pod := range n.ourPods(nil) {
		if pod.Labels["app.kubernetes.io/name"] != "gpuwright" && pod.Labels["app"] != "gpu-operator" {
			sets[pod.Labels["app"]] = true
		}
	}
	return slices.Sorted(maps.Keys(sets))
}
