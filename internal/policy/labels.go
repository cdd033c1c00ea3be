package policy

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/gpuwright/gpuwright/api/gpuwright/v1alpha1"
	nvidiav1 "github.com/gpuwright/gpuwright/api/nvidia/v1"
)

const (
	nvidiaPrefix = "nvidia.com/"
	nfdPrefix    = "feature.node.kubernetes.io/"
	deployPrefix = nvidiaPrefix + "gpu.deploy."

	labelPresent       = nvidiaPrefix + "gpu.present"
	labelWorkload      = nvidiaPrefix + "gpu.workload.config"
	labelOSTreeVersion = nfdPrefix + "system-os_release.OSTREE_VERSION"

	deployOperands      = deployPrefix + "operands"
	deployDriver        = deployPrefix + "driver"
	deployToolkit       = deployPrefix + "container-toolkit"
	deployDevicePlugin  = deployPrefix + "device-plugin"
	deployDiscovery     = deployPrefix + "gpu-feature-discovery"
	deployValidator     = deployPrefix + "operator-validator"
	deployMIGManager    = deployPrefix + "mig-manager"
	deployClient        = deployPrefix + "client"
	deployVFIO          = deployPrefix + "vfio-manager"
	deploySandboxPlugin = deployPrefix + "sandbox-device-plugin"

	preInstalled = "pre-installed"
)

// deployLabels are on every GPU node. Other parties' DaemonSets select on them.
var deployLabels = []string{
	deployDriver, deployToolkit, deployDevicePlugin, deployDiscovery, deployValidator,
	deployPrefix + "dcgm", deployPrefix + "dcgm-exporter", deployPrefix + "node-status-exporter", deployClient,
}

// sandboxLabels take their place on a node for virtual machines.
var sandboxLabels = []string{deployVFIO, deploySandboxPlugin, deployPrefix + "sandbox-validator"}

// GPUHints are the labels that mark a GPU node when they are "true", and so
// spare it the scout. Their absence means nothing.
var GPUHints = []string{
	labelPresent,
	nfdPrefix + "pci-10de.present",
	nfdPrefix + "pci-0302_10de.present",
	nfdPrefix + "pci-0300_10de.present",
}

// HintsAtGPU reports whether a node has one of GPUHints.
func HintsAtGPU(labels map[string]string) bool {
	return slices.ContainsFunc(GPUHints, func(key string) bool { return labels[key] == "true" })
}

// deploys reads a deploy label. Any value but "true", or ours in its place, opts the node out.
func deploys(labels map[string]string, key string) bool {
	return labels[key] == "" || labels[key] == "true" || labels[key] == v1alpha1.DeployYielded
}

// GPUNodeLabels is all the labels that a GPU node should have, given those that it has.
func GPUNodeLabels(spec *nvidiav1.ClusterPolicySpec, current map[string]string, node *v1alpha1.GPUNode, now time.Time) map[string]string {
	labels := cloneLabels(current)
	if labels[labelPresent] != "true" {
		labels[v1alpha1.LabelPresent] = "true"
	}
	labels[labelPresent] = "true"
	delete(labels, v1alpha1.LabelScouted)

	if problem := node.Spec.LeftAlone; problem != nil {
		delete(labels, v1alpha1.LabelAgent)
		if problem.Reason == v1alpha1.ReasonOptedOut {
			removeDeployLabels(labels)
		}
		delete(labels, v1alpha1.LabelMPS)
		delete(labels, v1alpha1.LabelDCGM)
		RemoveFeatures(labels)
		return labels
	}

	labels[v1alpha1.LabelAgent] = "true"
	wanted := deployLabels
	if migCapable(node.Status.GPUs) {
		wanted = append(slices.Clip(wanted), deployMIGManager)
	}
	unwanted := sandboxLabels
	if node.Spec.Passthrough != nil {
		wanted, unwanted = append(slices.Clip(sandboxLabels), deployClient), append(slices.Clip(deployLabels), deployMIGManager)
	}
	maps.DeleteFunc(labels, func(key, value string) bool {
		return (value == "true" || value == preInstalled) && slices.Contains(unwanted, key)
	})
	for _, key := range wanted {
		if labels[key] == "" {
			labels[key] = "true"
		}
	}
	if len(node.Status.Steps) > 0 && (labels[deployDriver] == "true" || labels[deployDriver] == preInstalled) {
		labels[deployDriver] = "true"
		if driver := node.Status.Driver; driver != nil && driver.Owner == v1alpha1.DriverOwnerHost {
			labels[deployDriver] = preInstalled
		}
	}

	if labels[v1alpha1.LabelDCGM] = "true"; !runsDCGM(node) {
		delete(labels, v1alpha1.LabelDCGM)
	}
	setLayoutLabels(labels, spec, node)
	if onByDefault(spec.GFD.Enabled) && deploys(labels, deployDiscovery) {
		setFeatures(labels, features(spec, node.Status), now)
	} else {
		RemoveFeatures(labels)
	}
	return labels
}

// CPUNodeLabels is all the labels that a node should have when the PCI tree has
// shown no GPU in this boot.
func CPUNodeLabels(current map[string]string, bootID string) map[string]string {
	labels := cloneLabels(current)
	labels[v1alpha1.LabelScouted] = bootID
	delete(labels, v1alpha1.LabelDriver)
	delete(labels, v1alpha1.LabelMPS)
	delete(labels, v1alpha1.LabelDCGM)
	delete(labels, v1alpha1.LabelAgent)
	if labels[labelPresent] == "true" {
		labels[labelPresent] = "false"
		delete(labels, v1alpha1.LabelPresent)
		removeDeployLabels(labels)
	}
	RemoveFeatures(labels)
	return labels
}

// RemoveLabels takes off a node the labels that the operator writes in nvidia.com/.
// It spares what a user may have set: opt-outs, and the choice of a layout.
func RemoveLabels(labels map[string]string) {
	RemoveFeatures(labels)
	if labels[v1alpha1.LabelPresent] != "" {
		delete(labels, labelPresent)
	}
	maps.DeleteFunc(labels, func(key, value string) bool {
		written := slices.Contains([]string{"true", preInstalled, v1alpha1.DeployYielded}, value)
		return strings.HasPrefix(key, deployPrefix) && key != deployOperands && written ||
			key == labelMIGState || key == labelMIGConfig && value == allDisabled
	})
}

func cloneLabels(labels map[string]string) map[string]string {
	if labels == nil {
		return map[string]string{}
	}
	return maps.Clone(labels)
}

func removeDeployLabels(labels map[string]string) {
	maps.DeleteFunc(labels, func(key, _ string) bool { return strings.HasPrefix(key, deployPrefix) && key != deployOperands })
}
