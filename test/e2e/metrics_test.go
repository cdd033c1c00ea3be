package e2e

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gpuwright/gpuwright/api/gpuwright/v1alpha1"
	"github.com/gpuwright/gpuwright/internal/lab"
	"github.com/gpuwright/gpuwright/internal/lab/labtest"
	"github.com/gpuwright/gpuwright/internal/lab/prometheus"
	"github.com/gpuwright/gpuwright/internal/policy"
)

const metricsPort = 9400

// load starts a pod of that name, which keeps its device busy.
func (n *testNode) load(name string, resource corev1.ResourceName, percent, memoryMiB int) *corev1.Pod {
	builder := n.pod().limit(resource, 1).script(fmt.Sprintf("exec gpu-load --percent %d --memory %d", percent, memoryMiB))
	builder.pod.Name = name
	return builder.submit()
}

// listSeries reads as "a,0=0.1 b,1=0.2", with the values of the labels in by, to two decimals.
func listSeries(series model.Vector, by string) string {
	var words []string
	for _, sample := range series {
		key := strings.Fields(by)
		for i, name := range key {
			key[i] = string(sample.Metric[model.LabelName(name)])
		}
		words = append(words, fmt.Sprint(strings.Join(key, ","), "=", math.Round(100*float64(sample.Value))/100))
	}
	slices.Sort(words)
	return strings.Join(words, " ")
}

// awaitSeries scrapes the node's agent until those of a family that have the given labels read as listSeries has it.
func (n *testNode) awaitSeries(family string, having model.LabelSet, by, want string) {
	n.t.Helper()
	agent := n.agent()
	n.eventually(family+" on "+n.name, func() error {
		page, err := n.lab.GetFromPod(n.ctx, agent.Namespace, agent.Name, metricsPort, "/metrics")
		if err != nil {
			return err
		}
		parser := expfmt.NewTextParser(model.LegacyValidation)
		families, parseErr := parser.TextToMetricFamilies(bytes.NewReader(page))
		series, err := expfmt.ExtractSamples(&expfmt.DecodeOptions{}, slices.Collect(maps.Values(families))...)
		n.must(errors.Join(parseErr, err))
		series = slices.DeleteFunc(series, func(sample *model.Sample) bool {
			labels := model.LabelSet(sample.Metric)
			return labels[model.MetricNameLabel] != model.LabelValue(family) || !labels.Merge(having).Equal(labels)
		})
		return equal("the list", listSeries(series, by), want)
	})
}

func TestUsageIsAttributedInEveryMode(t *testing.T) {
	n := realLab.take(t, "h100-1")
	n.pool(`[{"select":{"indexes":[0]},"timeSlicing":{"replicas":4}},
		{"select":{"indexes":[1]},"mig":{"3g.40gb":1}},
		{"select":{"indexes":[2]},"mps":{"replicas":2},"resourceName":"example.com/half"},
		{"select":{"indexes":[4,5,6,7]},"hidden":true}]`)
	server := n.prometheus(prometheus.Options{})
	n.awaitResources("example.com/half=2 gpu.shared=4 gpu=1 mig-3g.40gb=1")
	n.load("ten", shared, 10, 1024)
	n.load("twenty", shared, 20, 2048)
	greedy := n.load("forty", shared, 40, 30720)
	n.load("instance", "nvidia.com/mig-3g.40gb", 60, 4096)
	n.load("client", "example.com/half", 30, 5120)
	n.load("whole", v1alpha1.ResourceGPU, 90, 6144)

	for _, test := range []struct{ query, by, want string }{
		{`gpuwright_pod_gpu_activity_ratio{%s}`, "exported_pod", "forty=0.4 instance=0.6 ten=0.1 twenty=0.2 whole=0.9"},
		{`gpuwright_pod_gpu_memory_bytes{%s,exported_container="main"} / 2^30`, "exported_pod", "client=5 forty=30 instance=4 ten=1 twenty=2 whole=6"},
		{
			`gpuwright_pod_gpu_share_ratio{%s}`, "gpu mode exported_pod",
			"0,TimeSlicing,forty=0.25 0,TimeSlicing,ten=0.25 0,TimeSlicing,twenty=0.25 1,MIG,instance=0.43 2,MPS,client=0.5 3,Whole,whole=1",
		},
		{`gpuwright_gpu_unattributed_activity_ratio{%s} > 0.005`, "gpu", "2=0.3"},
		{`DCGM_FI_DEV_GPU_UTIL{%s} > 0`, "gpu exported_pod", "0,=70 2,=30 3,whole=90"},
		{`DCGM_FI_PROF_GR_ENGINE_ACTIVE{%s,gpu="1"}`, "GPU_I_PROFILE exported_pod", "3g.40gb,instance=0.6"},
		{`DCGM_FI_PROF_SM_ACTIVE{%s,gpu="3"}`, "exported_pod", "whole=0.81"},
		{`gpuwright_gpu_unallocated_processes{%s}`, "gpu command", ""},
		{`gpuwright_attribution_working{%s}`, "", "=1"},
	} {
		n.awaitQuery(server, fmt.Sprintf(test.query, `hostname="`+n.name+`"`), test.by, test.want)
	}

	n.awaitEvent(greedy, "GPUMemoryOveruse", "30720 MiB")
	n.must(equal("the containers over their share", len(n.gpuNode().Status.Overuses), 1))
	n.must(n.api.Delete(n.ctx, greedy))
	n.awaitSeries("gpuwright_pod_gpu_activity_ratio", model.LabelSet{"gpu": "0"}, "pod", "ten=0.1 twenty=0.2")
	n.eventually("the overuse to end", func() error { return equal("the containers over their share", len(n.gpuNode().Status.Overuses), 0) })
}

func TestErrorsAndGapsShowInMetricsUnderAMovedKubeletRoot(t *testing.T) {
	n := realLab.take(t, "l4-0")
	n.load("job", v1alpha1.ResourceGPU, 50, 1024)
	first := model.LabelSet{"gpu": "0"}
	n.awaitSeries("gpuwright_pod_gpu_activity_ratio", nil, "gpu namespace pod", "0,"+n.namespace+",job=0.5")
	n.awaitSeries("DCGM_FI_DEV_MEMORY_TEMP", nil, "gpu", "")
	n.awaitSeries("gpuwright_gpu_field_unavailable", first.Merge(model.LabelSet{"field": "DCGM_FI_DEV_MEMORY_TEMP"}), "reason", "NotSupported=1")
	n.awaitSeries("gpuwright_gpu_field_unavailable", first.Merge(model.LabelSet{"field": "DCGM_FI_PROF_SM_ACTIVE"}), "reason", "NoGPM=1")

	for _, fault := range []string{"xid=13", "xid=13", "xid=62", "xid=45"} {
		n.faultGPU(fault, 0)
	}
	n.faultGPU("lost", 1)
	n.awaitSeries("gpuwright_gpu_xids_total", first.Merge(model.LabelSet{"xid": "13"}), "action", "Application=2")
	n.awaitSeries("gpuwright_gpu_fault", first, "reason remedy xid", "Xid,Reset,62=1")
	n.awaitSeries("gpuwright_gpus_present", nil, "", "=1")
	n.awaitSeries("gpuwright_gpus_expected", nil, "", "=2")
	n.awaitSeries("DCGM_FI_DEV_XID_ERRORS", nil, "gpu err_msg", "0,Internal micro-controller halt=62 1,GPU has fallen off the bus=79")
	n.awaitSeries("DCGM_FI_DEV_GPU_UTIL", nil, "gpu pod", "0,job=50")

	n.mend()
	n.awaitSeries("gpuwright_gpu_healthy", nil, "gpu", "0=1 1=1")
	n.awaitSeries("gpuwright_gpu_fault", nil, "gpu", "")
	n.awaitSeries("DCGM_FI_DEV_XID_ERRORS", nil, "gpu", "0=0 1=0")
}

func TestCountersChangeLive(t *testing.T) {
	labtest.Long(t)
	c := virtualLab.whole(t)
	n := c.node("t4-0")
	agent := n.agent()
	counters := &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Namespace: lab.Namespace, Name: "counters"},
		Data:       map[string]string{policy.CountersKey: "DCGM_FI_DEV_POWER_MGMT_LIMIT, gauge, Limit"},
	}
	edit := func(text string) {
		c.must(c.patch(counters, fmt.Sprintf(`{"data":{%q:%q}}`, policy.CountersKey, text)))
	}
	c.create(counters)
	c.editPolicy(`{"dcgmExporter":{"config":{"name":"counters"}},"nodeStatusExporter":{"enabled":true}}`)
	n.awaitSeries("DCGM_FI_DEV_POWER_MGMT_LIMIT", nil, "gpu", "0=70 1=70")
	n.awaitSeries("DCGM_FI_DEV_GPU_TEMP", nil, "gpu", "")
	n.awaitSeries("gpu_operator_node_device_plugin_devices_total", nil, "node", "t4-0=2")

	edit("DCGM_FI_DEV_GPU_TEMP, gauge, Heat\nDCGM_FI_DEV_NAME, label, Name")
	n.awaitSeries("DCGM_FI_DEV_GPU_TEMP", nil, "gpu DCGM_FI_DEV_NAME", "0,Tesla T4=32 1,Tesla T4=32")

	edit("DCGM_FI_DEV_HEAT, gauge, Heat")
	n.awaitSeries("gpuwright_metrics_counters_refused", nil, "", "=1")
	n.awaitSeries("DCGM_FI_DEV_GPU_TEMP", nil, "gpu", "0=32 1=32")
	n.must(errors.Join(contains(n.gpuNode().Spec.Metrics.Refused.Message(), "DCGM_FI_DEV_HEAT"), equal("the agent", n.agent().UID, agent.UID)))
	n.awaitAllOffered()
}
