package policy

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/gpuwright/gpuwright/api/gpuwright/v1alpha1"
	nvidiav1 "github.com/gpuwright/gpuwright/api/nvidia/v1"
	"github.com/gpuwright/gpuwright/internal/gpu"
	"github.com/gpuwright/gpuwright/internal/layout"
)

const labelTimestamp = nvidiaPrefix + "gfd.timestamp"

// featureNames are the labels of NVIDIA's GPU Feature Discovery, without their
// prefix. Nothing that an agent reports can set a label but these and instanceFeature's.
var featureNames = []string{
	"gpu.product", "gpu.count", "gpu.memory", "gpu.replicas", "gpu.sharing-strategy",
	"gpu.compute.major", "gpu.compute.minor", "gpu.family", "gpu.machine", "gpu.mode", "gpu.clique",
	"cuda.driver-version.major", "cuda.driver-version.minor", "cuda.driver-version.revision", "cuda.driver-version.full",
	"cuda.runtime-version.major", "cuda.runtime-version.minor", "cuda.runtime-version.full",
	"cuda.driver.major", "cuda.driver.minor", "cuda.driver.rev", "cuda.runtime.major", "cuda.runtime.minor",
	"mig.capable", "mig.strategy", "mps.capable", "vgpu.present",
}

func isFeature(key, _ string) bool {
	name, ours := strings.CutPrefix(key, nvidiaPrefix)
	return ours && (slices.Contains(featureNames, name) || instanceFeature.MatchString(name))
}

// setFeatures leaves the labels as they are when nothing is known, so that a
// node whose driver is down keeps matching its pods' selectors. The timestamp
// tells the last change, since nothing is written at rest.
func setFeatures(labels, features map[string]string, now time.Time) {
	if features == nil {
		return
	}
	before := maps.Clone(labels)
	maps.DeleteFunc(labels, isFeature)
	for name, value := range features {
		key := nvidiaPrefix + name
		stored, found := before[key]
		if isFeature(key, value) && (found && stored == value || len(validation.IsQualifiedName(key))+len(validation.IsValidLabelValue(value)) == 0) {
			labels[key] = value
		}
	}
	labels[v1alpha1.LabelFeatures] = "true"
	if labels[labelTimestamp] == "" || !maps.Equal(before, labels) {
		labels[labelTimestamp] = strconv.FormatInt(now.Unix(), 10)
	}
}

// RemoveFeatures spares labels that someone else's feature discovery wrote.
func RemoveFeatures(labels map[string]string) {
	if labels[v1alpha1.LabelFeatures] == "" {
		return
	}
	maps.DeleteFunc(labels, isFeature)
	delete(labels, labelTimestamp)
	delete(labels, v1alpha1.LabelFeatures)
}

// features is nil until the driver has described a GPU.
func features(spec *nvidiav1.ClusterPolicySpec, status v1alpha1.GPUNodeStatus) map[string]string {
	gpus := slices.DeleteFunc(slices.Clone(status.GPUs), func(g v1alpha1.GPU) bool { return g.Product == "" })
	if len(gpus) == 0 || status.Driver == nil {
		return nil
	}
	for i := range gpus {
		gpus[i] = atRest(gpus[i])
	}
	cuda, err := gpu.ParseVersion(status.Driver.CUDAVersion)
	if err != nil {
		return nil
	}

	major, rest, _ := strings.Cut(status.Driver.Version, ".")
	minor, revision, _ := strings.Cut(rest, ".")
	found := map[string]string{
		"cuda.driver-version.major":    major,
		"cuda.driver-version.minor":    minor,
		"cuda.driver-version.revision": revision,
		"cuda.driver-version.full":     status.Driver.Version,
		"cuda.driver.major":            major,
		"cuda.driver.minor":            minor,
		"cuda.driver.rev":              revision,
		"cuda.runtime-version.major":   strconv.Itoa(cuda.Major),
		"cuda.runtime-version.minor":   strconv.Itoa(cuda.Minor),
		"cuda.runtime-version.full":    cuda.String(),
		"cuda.runtime.major":           strconv.Itoa(cuda.Major),
		"cuda.runtime.minor":           strconv.Itoa(cuda.Minor),
		"gpu.machine":                  cmp.Or(sanitize(status.Machine), "unknown"),
		"gpu.mode":                     mode(gpus),
		"mig.capable":                  strconv.FormatBool(migCapable(gpus)),
		"mps.capable":                  strconv.FormatBool(slices.ContainsFunc(gpus, func(g v1alpha1.GPU) bool { return layout.FromStatus(g).Replicas(v1alpha1.MPS) > 0 })),
		"vgpu.present":                 strconv.FormatBool(slices.ContainsFunc(gpus, func(g v1alpha1.GPU) bool { return g.VGPUGuest })),
	}
	if strategy := string(spec.MIG.Strategy); strategy == "single" || strategy == "mixed" {
		found["mig.strategy"] = strategy
	}
	if cliques := distinct(gpus, func(g v1alpha1.GPU) string { return g.Clique }); len(cliques) == 1 {
		found["gpu.clique"] = cliques[0]
	}
	model := commonestModel(gpus)
	maps.Copy(found, modelFeatures(model))
	sharingFeatures(found, status, model)
	return found
}

// modelFeatures describes GPUs of one model.
func modelFeatures(gpus []v1alpha1.GPU) map[string]string {
	first := gpus[0]
	found := map[string]string{
		"gpu.product":          sanitize(first.Product),
		"gpu.count":            strconv.Itoa(len(gpus)),
		"gpu.replicas":         "0",
		"gpu.sharing-strategy": "none",
	}
	if slices.ContainsFunc(gpus, func(g v1alpha1.GPU) bool { return !g.MIGEnabled }) {
		found["gpu.replicas"] = "1"
	}
	if mebibytes := first.MemoryBytes >> 20; mebibytes > 0 {
		found["gpu.memory"] = strconv.FormatInt(mebibytes, 10)
	}
	if capability, err := gpu.ParseVersion(first.ComputeCapability); err == nil {
		found["gpu.compute.major"] = strconv.Itoa(capability.Major)
		found["gpu.compute.minor"] = strconv.Itoa(capability.Minor)
		found["gpu.family"] = gpu.Family(capability)
	}
	return found
}

// commonestModel picks the GPUs that the labels speak of, as they have room for one model only.
func commonestModel(gpus []v1alpha1.GPU) []v1alpha1.GPU {
	var commonest []v1alpha1.GPU
	for _, product := range distinct(gpus, func(g v1alpha1.GPU) string { return g.Product }) {
		same := slices.DeleteFunc(slices.Clone(gpus), func(g v1alpha1.GPU) bool { return g.Product != product })
		if len(same) > len(commonest) {
			commonest = same
		}
	}
	return commonest
}

func mode(gpus []v1alpha1.GPU) string {
	switch strings.Join(distinct(gpus, func(g v1alpha1.GPU) string { return g.PCIClass }), ",") {
	case gpu.ClassCompute:
		return "compute"
	case gpu.ClassGraphics:
		return "graphics"
	default:
		return "unknown"
	}
}

func migCapable(gpus []v1alpha1.GPU) bool {
	return slices.ContainsFunc(gpus, func(g v1alpha1.GPU) bool { return g.MIGCapable })
}

// distinct lists the non-empty values of one attribute.
func distinct(gpus []v1alpha1.GPU, attribute func(v1alpha1.GPU) string) []string {
	var values []string
	for _, g := range gpus {
		if value := attribute(g); value != "" && !slices.Contains(values, value) {
			values = append(values, value)
		}
	}
	return values
}

var notInLabel = regexp.MustCompile(`[^A-Za-z0-9._ -]`)

// sanitize spells a name as NVIDIA's labels do. It also cuts what Kubernetes would refuse.
func sanitize(name string) string {
	value := strings.Join(strings.Fields(notInLabel.ReplaceAllString(name, "")), "-")
	return strings.Trim(value[:min(len(value), validation.LabelValueMaxLength)], "-_.")
}
