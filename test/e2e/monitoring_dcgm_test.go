package e2e

import (
	"errors"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpuwright/gpuwright/api/gpuwright/v1alpha1"
	nvidiav1 "github.com/gpuwright/gpuwright/api/nvidia/v1"
	"github.com/gpuwright/gpuwright/internal/lab"
	"github.com/gpuwright/gpuwright/internal/lab/driverimage"
	"github.com/gpuwright/gpuwright/internal/lab/labtest"
	"github.com/gpuwright/gpuwright/internal/policy/counters"
)

var dcgmPods = client.MatchingLabels{component: "dcgm"}

// exporter waits for NVIDIA's exporter to run, in a pod other than the given ones.
func (n *testNode) exporter(not ...types.UID) *corev1.Pod {
	n.t.Helper()
	var pods []corev1.Pod
	n.eventually("NVIDIA's exporter on "+n.name, func() error {
		pods = n.ourPods(dcgmPods)
		return equal("that it runs", len(pods) == 1 && podReady(&pods[0]) && pods[0].DeletionTimestamp == nil && !slices.Contains(not, pods[0].UID), true)
	})
	return &pods[0]
}

func (n *testNode) awaitNoExporter() {
	n.t.Helper()
	n.eventually("NVIDIA's exporter to leave "+n.name, func() error {
		return errors.Join(equal("its pods", len(n.ourPods(dcgmPods)), 0), equal("the label", n.object().Labels[v1alpha1.LabelDCGM], ""))
	})
}

func TestNVIDIAsExporterProfilesOlderGPUsAndMakesWayForMIG(t *testing.T) {
	c := virtualLab.whole(t)
	c.useNamespace()
	n := c.node("a30-0")
	t.Cleanup(func() { n.awaitNoExporter(); n.awaitAllOffered() })
	c.editPolicy(`{"dcgm":{"enabled":true}}`)
	pod := n.exporter()
	c.node("h100-0").awaitNoExporter()
	list, errs := counters.Parse([]byte(pod.Annotations["gpuwright.dev/counters"]))
	c.must(errors.Join(errs.ToAggregate(), equal("the counters", slices.Equal(list, counters.Profiling(counters.Defaults())), true)))
	var service corev1.Service
	c.must(c.api.Get(c.ctx, client.ObjectKeyFromObject(gpuService()), &service))
	c.must(equal("the node's pods behind the Service", len(n.ourPods(service.Spec.Selector)), 2))
	c.eventually("the agent to leave out what the exporter serves", func() error {
		page, err := c.lab.GetFromPod(c.ctx, lab.Namespace, n.agent().Name, metricsPort, "/metrics")
		return errors.Join(err, contains(string(page), "DCGM_FI_DEV_GPU_TEMP"), equal("a profiling field", strings.Contains(string(page), "DCGM_FI_PROF"), false))
	})

	user := n.asking(v1alpha1.ResourceGPU, 1).submit()
	index := n.devices(user)
	n.pool(`[{"select":{"indexes":[` + index + `]},"mig":{"1g.6gb":4}}]`)
	n.awaitNoExporter()
	c.must(c.api.Delete(c.ctx, user))
	n.awaitResources("gpu=3 mig-1g.6gb=4")
	pod = n.exporter()

	// Idle instances are replaced with no wait.
	n.applyPool(`[{"select":{"indexes":[` + index + `]},"mig":{"2g.12gb":2}}]`)
	n.awaitResources("gpu=3 mig-2g.12gb=2")
	n.exporter(pod.UID)

	c.must(c.patch(c.policy(policyName), `{"spec":{"dcgmExporter":{"repository":"`+driverimage.Mirror+`"}}}`))
	c.awaitIncomplete(string(v1alpha1.ReasonPodFailing), driverimage.Mirror+"/dcgm-exporter:", "cannot be pulled")
	c.awaitPolicy(policyName, nvidiav1.StateReady)
}

func TestMetricsSettingsReloadNoDriverAndTheExporterMakesWayForOne(t *testing.T) {
	labtest.Long(t)
	c := virtualDriverLab.whole(t)
	c.useNamespace()
	n := c.node("l4-0")
	version, _ := c.versions()
	user := n.pod().gpus(1).working().submit()
	c.heldGPUs(user)
	loads, driverPod := n.loads(), n.driverPod()

	w := c.witness()
	c.editPolicy(`{"dcgm":{"enabled":true},"monitoring":{"labels":{"release":"other"}},"daemonsets":{"rollingUpdate":{"maxUnavailable":"100%"}},
		"dcgmExporter":{"annotations":{"scraped-by":"datadog"},"env":[{"name":"DCGM_EXPORTER_LISTEN","value":":9500"}]}}`)
	c.awaitPolicy(policyName, nvidiav1.StateReady)
	exporter := n.exporter()
	for _, pod := range []*corev1.Pod{n.agent(), exporter} {
		c.must(errors.Join(equal("the annotation", pod.Annotations["scraped-by"], "datadog"), equal("the port", pod.Spec.Containers[0].Ports[0].ContainerPort, 9500)))
	}
	c.awaitFields(gpuService(), "{.spec.ports[0].port} {.spec.ports[0].targetPort}", "9400 9500")
	c.must(errors.Join(equal("the disruptions", w.saw().began, ""), equal("the loads", n.loads(), loads), equal("the driver pod", n.driverPod().UID, driverPod.UID)))
	c.requireRunning(user)

	// A pod without a controller is not evicted, which holds the change up.
	n.request()
	n.awaitDisruption(v1alpha1.PhaseEvicting, "has no controller")
	n.awaitNoExporter()
	// Putting the agents back now, all at once, spares the clean-up a roll of one at a time.
	c.must(c.patch(c.policy(policyName), `{"spec":{"dcgmExporter":{"annotations":null,"env":null}}}`))
	c.must(c.api.Delete(c.ctx, user))
	n.awaitDriver(version)
	n.exporter(exporter.UID)
}
