package e2e

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpuwright/gpuwright/api/gpuwright/v1alpha1"
	nvidiav1 "github.com/gpuwright/gpuwright/api/nvidia/v1"
	"github.com/gpuwright/gpuwright/internal/lab"
	"github.com/gpuwright/gpuwright/internal/lab/labtest"
)

// draCluster has a small lab of its own, since DeviceClasses and their condition are the whole cluster's.
func draCluster(t *testing.T, options lab.Options) *cluster {
	t.Helper()
	options.NoInstall = true
	c := (&sharedLab{options: options}).whole(t)
	c.must(c.patch(c.policy(policyName), `{"spec":{"pools":[{"name":"all","allocation":"DRA"}]}}`))
	return c
}

func (c *cluster) deviceClasses() map[string]*resourceapi.DeviceClass {
	c.t.Helper()
	var list resourceapi.DeviceClassList
	c.must(c.api.List(c.ctx, &list))
	classes := map[string]*resourceapi.DeviceClass{}
	for _, class := range list.Items {
		classes[class.Name] = &class
	}
	return classes
}

// awaitDeviceClass waits for one that has an extended resource, or with "" none, and no config.
func (c *cluster) awaitDeviceClass(name, resource string) (class *resourceapi.DeviceClass) {
	c.t.Helper()
	c.eventually("the DeviceClass "+name, func() error {
		if class = c.deviceClasses()[name]; class == nil {
			return errors.New("it is missing")
		}
		return errors.Join(equal("its resource", ptr.Deref(class.Spec.ExtendedResourceName, ""), resource), equal("its configs", len(class.Spec.Config), 0))
	})
	return class
}

func TestClusterFollowsADRAPool(t *testing.T) {
	c := draCluster(t, lab.Options{Nodes: "cpu,h100x2+no-driver"})
	c.useNamespace()
	const half = "3g.40gb.mig.nvidia.com"
	c.must(c.patch(c.awaitDeviceClass("gpu.nvidia.com", "nvidia.com/gpu"),
		`{"spec":{"extendedResourceName":null,"config":[{"opaque":{"driver":"gpu.nvidia.com","parameters":{"a":1}}}]}}`))
	restored := c.awaitDeviceClass("gpu.nvidia.com", "nvidia.com/gpu")
	c.must(c.api.Delete(c.ctx, c.awaitDeviceClass(half, "nvidia.com/mig-3g.40gb")))
	c.awaitDeviceClass(half, "nvidia.com/mig-3g.40gb")

	c.run("kubectl", "apply", "--namespace", c.namespace, "--filename", "../../examples/dra-memory-share.yaml")
	t.Cleanup(c.removeWorkloads)
	var holders []corev1.Pod
	c.eventually("two pods to share a GPU", func() error {
		holders = c.pods(client.InNamespace(c.namespace), client.MatchingFields{"status.phase": string(corev1.PodRunning)})
		return equal("the number of pods", len(holders), 2)
	})
	c.eventually("the inventory to name them", func() error { return contains(c.run("gpuwright", "inventory"), holders[0].Name, holders[1].Name) })
	c.awaitDiagnosis(nil, "")
	waiting := c.node("h100-0").pod().gpus(2).submit()
	c.awaitDiagnosis([]string{"--namespace", c.namespace, waiting.Name}, "GPUsTaken", holders[0].Name+" (8Gi of gpu-")
	c.must(c.api.Delete(c.ctx, waiting))

	c.must(c.patch(c.policy(policyName), `{"spec":{"driver":{"version":"580.95.05"}}}`))
	c.eventually("a new driver to evict both", func() error {
		return errors.Join(c.isGone(&holders[0]), c.isGone(&holders[1]))
	})
	c.awaitPolicy(policyName, nvidiav1.StateReady)
	c.must(equal("the version of a class at rest", c.deviceClasses()[restored.Name].ResourceVersion, restored.ResourceVersion))

	c.must(c.patch(c.deviceClasses()["mig.nvidia.com"], `{"metadata":{"labels":null,"ownerReferences":null},"spec":{"selectors":null}}`))
	c.awaitPolicyCondition(nvidiav1.ConditionDRAIncomplete, "mig.nvidia.com is someone else's", "Fix: delete it")
	c.removeWorkloads()
	c.must(c.patch(c.policy(policyName), `{"spec":{"pools":null}}`))
	c.eventually("only that class to stay", func() error {
		classes := c.deviceClasses()
		return errors.Join(
			equal("the classes", strings.Join(slices.Collect(maps.Keys(classes)), " "), "mig.nvidia.com"),
			equal("the condition", meta.FindStatusCondition(c.policy(policyName).Status.Conditions, nvidiav1.ConditionDRAIncomplete), (*metav1.Condition)(nil)))
	})
}

func (c *cluster) isGone(pod *corev1.Pod) error {
	if err := c.api.Get(c.ctx, client.ObjectKeyFromObject(pod), &corev1.Pod{}); err != nil {
		return client.IgnoreNotFound(err)
	}
	return fmt.Errorf("%s is still there", pod.Name)
}

func TestClusterWithoutDRAStaysOnThePlugin(t *testing.T) {
	labtest.Long(t)
	c := draCluster(t, lab.Options{
		Nodes: "cpu,h100x1", KubernetesVersion: "1.34", RuntimeConfig: map[string]bool{"resource.k8s.io/v1": false},
		FeatureGates: map[string]bool{"DynamicResourceAllocation": false, "DRAAdminAccess": false, "DRAPrioritizedList": false, "DRASchedulerFilterTimeout": false},
	})
	c.awaitPolicyCondition(nvidiav1.ConditionDRAIncomplete, "does not serve resource.k8s.io/v1")
	n := c.node("h100-0")
	n.awaitLayout(v1alpha1.ReasonLayoutRefused, "resource.k8s.io/v1")
	n.awaitResources("gpu=1")
}
