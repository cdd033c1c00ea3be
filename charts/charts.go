// Package charts embeds the Helm chart, so that the operator applies, and the
// CLI checks against, the very CRDs and values schema that Helm installs.
package charts

import "embed"

//go:generate go run ./internal/schemagen gpuwright/charts/crds/crds/nvidia.com_clusterpolicies.yaml gpuwright/values.schema.json

// CRDDir is the folder in FS that holds each CRD as <group>_<plural>.yaml.
const CRDDir = "gpuwright/charts/crds/crds"

// FS holds the chart in the folder gpuwright.
//
//go:embed all:gpuwright
var FS embed.FS

// The files in FS for Prometheus and Grafana.
const (
	AlertsFile    = "gpuwright/monitoring/alerts.yaml"
	DashboardFile = "gpuwright/monitoring/dashboard.json"
)
