package policy

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/gpuwright/gpuwright/api/gpuwright/v1alpha1"
	nvidiav1 "github.com/gpuwright/gpuwright/api/nvidia/v1"
	"github.com/gpuwright/gpuwright/internal/layout"
)

// instanceFeature matches the labels that describe MIG instances, without their prefix.
var instanceFeature = regexp.MustCompile(`^(gpu|mig-\d+g\.\d+gb(\.me|\.me\.all|\.gfx|-me)?)\.` +
	`(product|count|replicas|sharing-strategy|memory|multiprocessors|slices\.[gc]i|engines\.(copy|decoder|encoder|jpeg|ofa))$`)

// sharingFeatures adds what the layouts change about the labels of a model's GPUs.
func sharingFeatures(found map[string]string, status v1alpha1.GPUNodeStatus, gpus []v1alpha1.GPU) {
	product := found["gpu.product"]
	var whole, partitioned []layout.GPU
	changed := slices.ContainsFunc(gpus, func(g v1alpha1.GPU) bool { return g.Change == nil && g.Offered })
	for _, g := range gpus {
		switch {
		// A GPU that is withheld until it is like the others does not speak for the node.
		case g.Layout != nil && g.Layout.Hidden, changed && g.Change != nil && !g.Offered:
		case g.MIGEnabled:
			partitioned = append(partitioned, layout.FromStatus(g))
		default:
			whole = append(whole, layout.FromStatus(g))
		}
	}
	if len(whole) > 0 {
		// Where a node's GPUs differ, the labels speak of those under the usual name.
		usual := slices.IndexFunc(whole, func(g layout.GPU) bool { name, _ := g.Offering(""); return name == v1alpha1.ResourceGPU })
		describeSharing(found, "gpu", product, whole[max(usual, 0)], "")
	}

	counts, owners, strategy, empty := map[string]int{}, map[string]layout.GPU{}, "", false
	for _, g := range partitioned {
		if empty = empty || len(g.MIG.Instances) == 0; g.Layout != nil {
			strategy = cmp.Or(g.Layout.MIGStrategy, strategy)
		}
		for _, instance := range g.MIG.Instances {
			counts[instance.Profile]++
			owners[instance.Profile] = g
		}
	}
	if strategy != layout.Single && strategy != layout.Mixed {
		return
	}
	found["mig.strategy"] = strategy
	if strategy == layout.Single && (len(counts) != 1 || len(whole) > 0 || empty) {
		maps.Copy(found, map[string]string{"gpu.product": product + "-MIG-INVALID", "gpu.count": "0", "gpu.replicas": "0", "gpu.memory": "0", "gpu.sharing-strategy": ""})
		return
	}
	for _, profile := range status.MIGProfiles {
		if counts[profile.Name] == 0 {
			continue
		}
		dotted, prefix := layout.Dotted(profile.Name), "gpu"
		if strategy == layout.Mixed {
			prefix = "mig-" + dotted
		}
		describeSharing(found, prefix, product+"-MIG-"+dotted, owners[profile.Name], profile.Name)
		numbers := map[string]int64{
			"count": int64(counts[profile.Name]), "memory": profile.MemoryMiB, "multiprocessors": int64(profile.Multiprocessors),
			"slices.gi": int64(profile.Slices), "slices.ci": int64(profile.Slices),
		}
		for engine, count := range profile.Engines {
			numbers["engines."+engine] = int64(count)
		}
		for name, number := range numbers {
			found[prefix+"."+name] = strconv.FormatInt(number, 10)
		}
	}
}

func describeSharing(found map[string]string, prefix, product string, g layout.GPU, profile string) {
	replicas, strategy := int32(1), "none"
	if resource, sharing := g.Offering(profile); sharing != nil {
		if replicas, strategy = sharing.Replicas, "time-slicing"; sharing.Mode == v1alpha1.MPS {
			strategy = "mps"
		}
		if !strings.HasSuffix(string(resource), ".shared") {
			product += "-SHARED"
		}
	}
	found[prefix+".product"], found[prefix+".replicas"], found[prefix+".sharing-strategy"] = product, strconv.Itoa(int(replicas)), strategy
}

// usesMPS goes by the GPUs too, whose clients need the daemon until they have gone.
func usesMPS(node *v1alpha1.GPUNode) bool {
	if dra := node.Status.DRA; dra != nil && dra.MPS {
		return true
	}
	var gpus []layout.GPU
	for _, status := range node.Status.GPUs {
		gpus = append(gpus, layout.FromStatus(status))
	}
	for i, want := range layout.Resolve(node.Spec.Layout, gpus) {
		wanted := layout.GPU{Layout: &want.GPULayout}
		if gpus[i].Replicas(v1alpha1.MPS) > 0 || want.Refused == nil && wanted.Replicas(v1alpha1.MPS) > 0 {
			return true
		}
	}
	return false
}

// WithDefaultMIGConfig has the label that GPUNodeLabels is about to set, so that the spec need not be written again for it.
func WithDefaultMIGConfig(spec *nvidiav1.ClusterPolicySpec, labels map[string]string, node *v1alpha1.GPUNode) map[string]string {
	if !node.Spec.Migration.Plugins && leaveAlone(spec, labels) == nil && workloadOf(spec, labels) == nvidiav1.WorkloadContainer && takesDefaultMIGConfig(spec, labels, node) {
		labels = cloneLabels(labels)
		labels[labelMIGConfig] = allDisabled
	}
	return labels
}

func takesDefaultMIGConfig(spec *nvidiav1.ClusterPolicySpec, labels map[string]string, node *v1alpha1.GPUNode) bool {
	if labels[labelMIGConfig] != "" || !managesMIG(spec, labels) || ptr.Deref(spec.MIGManager.Config.Default, "") != allDisabled {
		return false
	}
	// Instances that someone made by hand are not destroyed for a default.
	partitioned := slices.ContainsFunc(node.Status.GPUs, func(g v1alpha1.GPU) bool { return len(g.Instances) > 0 })
	// The spec is written before the label, and the node is not ready until it has answered that.
	return migCapable(node.Status.GPUs) && (disablesMIG(node) || ReadinessOf(node).Ready) && !partitioned
}

func disablesMIG(node *v1alpha1.GPUNode) bool {
	return node.Spec.Layout != nil && strings.HasSuffix(node.Spec.Layout.Source, migSource+allDisabled)
}

// AwaitsDefaultMIGConfig reports whether a new node's agent has yet to answer that default.
// Labels that wait for it, which is a moment, need not be written again with the outcome.
func AwaitsDefaultMIGConfig(labels map[string]string, node *v1alpha1.GPUNode) bool {
	if labels[v1alpha1.LabelAgent] == "" || meta.IsStatusConditionFalse(node.Status.Conditions, v1alpha1.ConditionAgentRunning) {
		return false
	}
	answer := meta.FindStatusCondition(node.Status.Conditions, v1alpha1.ConditionReady)
	return labels[labelMIGConfig] == "" && disablesMIG(node) && answer != nil && answer.ObservedGeneration != node.Generation
}

// setLayoutLabels keeps the labels through which NVIDIA's MIG manager is driven, and our own for MPS.
func setLayoutLabels(labels map[string]string, spec *nvidiav1.ClusterPolicySpec, node *v1alpha1.GPUNode) {
	if labels[v1alpha1.LabelMPS] = "true"; !usesMPS(node) {
		delete(labels, v1alpha1.LabelMPS)
	}
	if !managesMIG(spec, labels) || node.Spec.Passthrough != nil {
		delete(labels, labelMIGState)
		return
	}
	if takesDefaultMIGConfig(spec, labels, node) {
		labels[labelMIGConfig] = allDisabled
	}
	if labels[labelMIGConfig] == "" {
		delete(labels, labelMIGState)
		return
	}
	switch applied := meta.FindStatusCondition(node.Status.Conditions, v1alpha1.ConditionLayout); {
	case node.Spec.Layout != nil && node.Spec.Layout.Refused != nil:
		labels[labelMIGState] = "failed"
	case node.Spec.Disruption.Is(v1alpha1.DisruptionReboot) && applied != nil && applied.Reason == string(v1alpha1.ReasonRebootRequired):
		labels[labelMIGState] = "rebooting"
	case applied == nil || applied.ObservedGeneration != node.Generation:
		// A new generation for any other reason leaves the state as it is.
		if applied == nil || node.Spec.Layout == nil || node.Status.LayoutSource != node.Spec.Layout.Source {
			labels[labelMIGState] = "pending"
		}
	case applied.Status == metav1.ConditionTrue:
		labels[labelMIGState] = "success"
	case applied.Reason == string(v1alpha1.ReasonLayoutRefused) || applied.Reason == string(v1alpha1.ReasonLayoutFailed):
		labels[labelMIGState] = "failed"
	default:
		labels[labelMIGState] = "pending"
	}
}
