package e2e

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	nvidiav1 "github.com/gpuwright/gpuwright/api/nvidia/v1"
	"github.com/gpuwright/gpuwright/internal/lab"
	"github.com/gpuwright/gpuwright/internal/lab/labtest"
)

// runExample runs the README's pod as it stands.
func (c *cluster) runExample() {
	c.t.Helper()
	c.run("kubectl", "apply", "--namespace", c.namespace, "--filename", "../../examples/gpu-pod.yaml")
	pod := c.awaitPhase(&corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: c.namespace, Name: "gpu-pod"}}, corev1.PodSucceeded)
	c.must(equal("the GPUs seen", len(uuidsIn(c.logs(pod))), 1))
}

// reinstall removes the release, waits for its pods to go, and installs it anew.
func (c *cluster) reinstall(helmArgs ...string) {
	c.t.Helper()
	c.run("helm", "uninstall", "--namespace", lab.Namespace, lab.Release)
	c.eventually("the release's pods to go", func() error { return equal("their number", len(c.pods(client.InNamespace(lab.Namespace))), 0) })
	c.must(c.lab.Install(c.ctx, append(helmArgs, "--wait")...))
	if status := c.policy(policyName).Status; status.State != nvidiav1.StateReady {
		c.t.Fatalf("helm returned while the policy has the status %+v", status)
	}
	for _, agent := range c.pods(client.InNamespace(lab.Namespace), client.MatchingLabels{component: "agent"}) {
		c.node(agent.Spec.NodeName).awaitAllOffered()
	}
}

func TestInstallRunsTheExamplePod(t *testing.T) {
	c := realLab.whole(t)
	c.useNamespace()
	t.Log(c.run("kubectl", "version"), c.run("kubectl", "get", "nodes"))
	c.runExample()
	c.node("cpu-1").awaitNoPodOfOurs()
	c.must(equal("the CPU node's GPUNode", c.node("cpu-1").gpuNode().Name, ""))
}

func TestInstallWithUpstreamValues(t *testing.T) {
	labtest.Long(t)
	values := upstreamSample(t, "helm-values-default.yaml")
	c := realLab.whole(t)
	c.useNamespace()
	holder := c.node("h100-0").pod().gpus(1).holding().submit()
	c.heldGPUs(holder)

	c.reinstall("--values", values)
	c.runExample()
	c.requireUndisturbed(holder)
	for _, pod := range c.pods(client.InNamespace(lab.Namespace)) {
		if image := pod.Spec.Containers[0].Image; strings.Contains(image, "nvcr.io") {
			t.Errorf("pod %s runs upstream's image %s", pod.Name, image)
		}
	}
}

func TestInstallForHostsWithTheirOwnDriverAndToolkit(t *testing.T) {
	c := virtualLab.whole(t)
	c.useNamespace()
	t.Cleanup(func() { c.reinstall() })
	c.reinstall("--set", "driver.enabled=false,toolkit.enabled=false,nfd.enabled=false")
	c.runExample()
	c.must(contains(c.node("t4-0").step("CDI").Evidence, "/var/lib/gpuwright/bin/nvidia-cdi-hook"))
}

func TestUpstreamPolicyTakesOverUnchanged(t *testing.T) {
	sample := upstreamSample(t, "clusterpolicy.yaml")
	const sampleName = "gpu-cluster-policy"
	c := realLab.whole(t)
	c.useNamespace()
	c.run("kubectl", "apply", "--filename", sample)
	c.awaitPolicy(sampleName, nvidiav1.StateIgnored)
	t.Cleanup(func() {
		c.run("kubectl", "delete", "--filename", sample)
		c.reinstall()
	})

	c.must(c.api.Delete(c.ctx, c.policy(policyName)))
	c.awaitPolicy(sampleName, nvidiav1.StateReady)
	c.runExample()
}

func TestOperatorUpgradesCRDsButNotBesideNVIDIAsOperator(t *testing.T) {
	c := virtualLab.whole(t)
	c.useNamespace()
	crd := &apiextensionsv1.CustomResourceDefinition{ObjectMeta: metav1.ObjectMeta{Name: "clusterpolicies.nvidia.com"}}
	columns := func() int {
		c.must(c.api.Get(c.ctx, client.ObjectKeyFromObject(crd), crd))
		return len(crd.Spec.Versions[0].AdditionalPrinterColumns)
	}
	shipped := columns()
	crd.Spec.Versions[0].AdditionalPrinterColumns = nil
	c.must(c.api.Update(c.ctx, crd))

	theirs := c.node("cpu-1").pod().script("sleep 3600")
	theirs.pod.Labels = map[string]string{"app": "gpu-operator", component: "gpu-operator"}
	c.awaitPhase(theirs.submit(), corev1.PodRunning)
	c.restartOperator()
	c.eventually("our operator to stand back", func() error {
		var logs []string
		for _, pod := range c.pods(client.InNamespace(lab.Namespace), client.MatchingLabels{component: "operator"}) {
			logs = append(logs, c.logs(&pod))
		}
		return contains(fmt.Sprint(logs), "NVIDIA's GPU Operator is running as pod "+c.namespace)
	})
	c.must(equal("the columns beside NVIDIA's operator", columns(), 0))

	c.must(c.api.Delete(c.ctx, theirs.pod))
	c.eventually("the CRD to be applied", func() error { return equal("the columns", columns(), shipped) })
}
