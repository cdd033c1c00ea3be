package e2e

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/rand"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpuwright/gpuwright/api/gpuwright/v1alpha1"
	nvidiav1 "github.com/gpuwright/gpuwright/api/nvidia/v1"
	"github.com/gpuwright/gpuwright/internal/lab"
	"github.com/gpuwright/gpuwright/internal/lab/labtest"
)

var advisorClaim = ourObject("v1", "PersistentVolumeClaim", v1alpha1.AdvisorName)

// The lab is this test's own, as it must begin without CRDs and ends with a StorageClass.
func TestAdvisorInstallation(t *testing.T) {
	labtest.Long(t)
	l := labtest.Start(t, lab.Options{Nodes: "cpu", NoInstall: true, Set: []string{"cost.enabled=true"}})
	step := func(name string, test func(*cluster)) {
		if !t.Run(name, func(t *testing.T) { test(connect(t, l)) }) {
			t.FailNow()
		}
	}
	step("alone", advisorRunsAlone)
	step("by port-forward", advisorIsReachedByItsReader)
	step("temporary", advisorSaysThatHistoryIsTemporary)
	step("on a volume", advisorMovesToAVolume)
	step("disabled", advisorLeavesItsClaim)
	step("alone on that claim", advisorAloneTakesUpTheClaim)
}

// awaitAdvisorOn waits for a ready pod with history on the claim, or not.
func (c *cluster) awaitAdvisorOn(claimed bool) types.UID {
	c.t.Helper()
	var pod corev1.Pod
	c.eventually("the advisor", func() error {
		pod = corev1.Pod{}
		if err := c.api.Get(c.ctx, client.ObjectKey{Namespace: lab.Namespace, Name: v1alpha1.AdvisorPod}, &pod); err != nil {
			return err
		}
		return errors.Join(
			equal("that it is ready", pod.DeletionTimestamp == nil && len(pod.Status.ContainerStatuses) > 0 && pod.Status.ContainerStatuses[0].Ready, true),
			equal("that it has the claim", pod.Spec.Volumes[0].PersistentVolumeClaim != nil, claimed),
			equal("that it is temporary", strings.Contains(fmt.Sprint(pod.Spec.Containers[0].Args), "--temporary"), !claimed))
	})
	return pod.UID
}

func (c *cluster) awaitNoPolicyCondition(kind string) {
	c.t.Helper()
	c.eventually("the condition "+kind+" to go", func() error {
		return equal("the condition", meta.FindStatusCondition(c.policy(policyName).Status.Conditions, kind), nil)
	})
}

func (c *cluster) uninstallAndAwaitPods() {
	c.t.Helper()
	c.run("helm", "uninstall", "--namespace", lab.Namespace, lab.Release)
	c.eventually("the release's pods to go", func() error { return equal("their number", len(c.pods(client.InNamespace(lab.Namespace))), 0) })
}

func advisorRunsAlone(c *cluster) {
	c.run("kubectl", "create", "namespace", lab.Namespace)
	c.run("kubectl", "label", "namespace", lab.Namespace, "pod-security.kubernetes.io/enforce=restricted")
	// A pod that fits nowhere must not hold up the change that mends it.
	c.must(c.lab.Install(c.ctx, "--set=operator.enabled=false,advisor.nodeSelector.pool=absent"))
	c.awaitFields(ourObject("v1", "Pod", v1alpha1.AdvisorPod)(), "{.status.conditions[0].reason}", corev1.PodReasonUnschedulable)
	c.must(c.lab.Install(c.ctx, "--set=operator.enabled=false"))
	c.awaitAdvisorOn(false)
	c.must(errors.Join(
		equal("what else is installed", c.run("kubectl", "get", "crds,validatingadmissionpolicies,runtimeclasses,daemonsets,deployments,pvc", "-A", "-o=name"), ""),
		contains(c.run("helm", "get", "notes", "--namespace", lab.Namespace, lab.Release), "History ends with the advisor's pod")))
	c.must(c.lab.Install(c.ctx, "--set=operator.enabled=false,rightsizing.mode=Disabled"))
	c.awaitFields(ourObject("v1", "ConfigMap", v1alpha1.AdvisorName)(), `{.data.rightsizing\.mode}`, "Disabled")
}

func advisorIsReachedByItsReader(c *cluster) {
	forward := []string{"--as=analyst", "--namespace", lab.Namespace, "port-forward", "--address=127.0.0.1", v1alpha1.AdvisorPod, fmt.Sprint(":", v1alpha1.AdvisorPort)}
	_, err := c.try("kubectl", forward...)
	c.must(contains(fmt.Sprint(err), "forbidden"))
	c.run("kubectl", "--namespace", lab.Namespace, "create", "rolebinding", "analyst", "--role=gpuwright-cost-reader", "--user=analyst")
	c.eventually("the binding to count", func() error {
		_, err := c.try("kubectl", "--as=analyst", "--namespace", lab.Namespace, "get", "pod", v1alpha1.AdvisorPod)
		return err
	})

	ctx, stop := context.WithCancel(c.ctx)
	defer stop()
	cmd := c.lab.Command(ctx, "kubectl", forward...)
	cmd.Stderr = c.t.Output()
	output, err := cmd.StdoutPipe()
	c.must(errors.Join(err, cmd.Start()))
	c.t.Cleanup(func() { _ = cmd.Wait() }) // It reports being stopped.
	line, err := bufio.NewReader(output).ReadString('\n')
	c.must(err)
	var address string
	_, err = fmt.Sscanf(line, "Forwarding from %s", &address)
	c.must(err)
	response, err := http.Get("http://" + address + "/metrics")
	c.must(err)
	c.must(errors.Join(response.Body.Close(), equal("the status of /metrics", response.StatusCode, http.StatusOK)))
}

func advisorSaysThatHistoryIsTemporary(c *cluster) {
	c.uninstallAndAwaitPods()
	c.must(c.lab.Install(c.ctx, "--wait"))
	pod := c.awaitAdvisorOn(false)
	c.awaitPolicyCondition(nvidiav1.ConditionHistoryTemporary, "no default StorageClass", "Fix: set cost.storage.className")
	c.must(contains(c.run("gpuwright", "status"), "The advisor:", "no default StorageClass"))
	c.awaitNoPolicyCondition(nvidiav1.ConditionAdvisorNotReady)

	written := regexp.MustCompile(`(?m)^apiserver_request_total\{.*resource="(statefulsets|services)".*verb="(APPLY|DELETE)".*$`)
	writes := func() string {
		return strings.Join(written.FindAllString(c.run("kubectl", "get", "--raw", "/metrics"), -1), "\n")
	}
	c.eventually("an edit that writes the settings alone", func() error {
		before, idle := writes(), "to:"+rand.String(8)
		c.must(c.patch(c.policy(policyName), `{"spec":{"cost":{"idle":"`+idle+`"}}}`))
		c.awaitFields(ourObject("v1", "ConfigMap", v1alpha1.AdvisorName)(), `{.data.settings\.v1\.json}`, `{"enabled":true,"idle":"`+idle+`"}`)
		return errors.Join(contains(before, "statefulsets", "services"), equal("the counts of writes", writes(), before))
	})
	c.must(c.patch(c.policy(policyName), `{"spec":{"rightsizing":{"mode":"Disabled"}}}`))
	c.awaitFields(ourObject("v1", "ConfigMap", v1alpha1.AdvisorName)(), `{.data.rightsizing\.mode}`, "Disabled")
	c.must(equal("the pod after an edit", c.awaitAdvisorOn(false), pod))
}

func advisorMovesToAVolume(c *cluster) {
	c.must(c.api.Create(c.ctx, &storagev1.StorageClass{
		ObjectMeta:  metav1.ObjectMeta{Name: "standard", Annotations: map[string]string{"storageclass.kubernetes.io/is-default-class": "true"}},
		Provisioner: "kubernetes.io/no-provisioner", VolumeBindingMode: new(storagev1.VolumeBindingWaitForFirstConsumer),
	}))
	c.awaitPolicyCondition(nvidiav1.ConditionAdvisorNotReady, "claim has no volume", "StorageClass standard")
	c.awaitNoPolicyCondition(nvidiav1.ConditionHistoryTemporary)
	c.awaitPolicy(policyName, nvidiav1.StateReady)

	c.run("kubectl", "create", "--filename", c.saved(`{apiVersion: v1, kind: PersistentVolume, metadata: {name: history},
		spec: {storageClassName: standard, accessModes: [ReadWriteOnce], capacity: {storage: 10Gi}, hostPath: {path: /var/lib/history}}}`))
	c.awaitAdvisorOn(true)
	c.awaitNoPolicyCondition(nvidiav1.ConditionAdvisorNotReady)
}

const claimIsKept = "{.spec.volumeName}{.metadata.deletionTimestamp}{.metadata.ownerReferences}"

func advisorLeavesItsClaim(c *cluster) {
	c.must(c.patch(c.policy(policyName), `{"spec":{"cost":{"enabled":false}}}`))
	c.eventually("the advisor to go", func() error {
		left := c.run("kubectl", "get", "statefulsets,services,configmaps,pods", "--namespace", lab.Namespace, "--selector", component+"=advisor", "-o=name")
		return equal("what is left", left, "")
	})
	c.awaitFields(advisorClaim(), claimIsKept, "history")
}

func advisorAloneTakesUpTheClaim(c *cluster) {
	c.uninstallAndAwaitPods()
	c.must(c.lab.Install(c.ctx, "--set=operator.enabled=false"))
	c.awaitAdvisorOn(true)
	c.awaitFields(advisorClaim(), claimIsKept, "history")

	// A claim of the chart's own outlasts a change of its settings, and the release.
	c.uninstallAndAwaitPods()
	c.run("kubectl", "delete", "pvc", "--namespace", lab.Namespace, v1alpha1.AdvisorName)
	c.must(c.lab.Install(c.ctx, "--set=operator.enabled=false"))
	c.must(c.lab.Install(c.ctx, "--set=operator.enabled=false,cost.storage.className=other,cost.storage.size=1Gi"))
	c.uninstallAndAwaitPods()
	c.awaitFields(advisorClaim(), "{.spec.storageClassName} {.spec.resources.requests.storage}{.metadata.deletionTimestamp}", "standard 10Gi")
}
