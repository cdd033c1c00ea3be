package operand

import (
	"k8s.io/apimachinery/pkg/runtime"

	nvidiav1 "github.com/gpuwright/gpuwright/api/nvidia/v1"
	"github.com/gpuwright/gpuwright/internal/alerts"
)

// PrometheusRuleName is that of the one PrometheusRule.
const PrometheusRuleName = "gpuwright"

// PrometheusRule holds the chart's alerts, but for those that the policy disables.
func PrometheusRule(policy *nvidiav1.ClusterPolicy, settings Settings) runtime.ApplyConfiguration {
	return monitoringObject(KindPrometheusRule, PrometheusRuleName, policy, settings, nil, alerts.Shipped().Without(policy.Spec.Monitoring.Alerts.Disabled))
}
