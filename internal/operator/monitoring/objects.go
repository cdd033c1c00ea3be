package monitoring

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpuwright/gpuwright/api/gpuwright/v1alpha1"
	nvidiav1 "github.com/gpuwright/gpuwright/api/nvidia/v1"
	"github.com/gpuwright/gpuwright/internal/alerts"
	"github.com/gpuwright/gpuwright/internal/operator/operand"
	"github.com/gpuwright/gpuwright/internal/policy"
)

// pass is one reconcile.
type pass struct {
	*reconciler
	inForce  *nvidiav1.ClusterPolicy
	problems []v1alpha1.Problem
}

func (p *pass) report(problem v1alpha1.Problem) { p.problems = append(p.problems, problem) }

func (p *pass) keepServices(ctx context.Context) error {
	return errors.Join(
		p.keep(ctx, &corev1.Service{}, operand.OperatorMetrics.Name, true, operand.OperatorService(p.inForce, p.settings)),
		p.keep(ctx, &corev1.Service{}, operand.GPUMetrics.Name, policy.ServesMetrics(&p.inForce.Spec), operand.GPUService(p.inForce, p.settings)))
}

func (p *pass) keepMonitors(ctx context.Context) error {
	spec := &p.inForce.Spec
	operator, gpus := spec.Operator.Metrics.ServiceMonitor, spec.DCGMExporter.ServiceMonitor
	if !policy.ServesMetrics(spec) {
		gpus.Enabled = new(false)
	}
	var advisor *bool
	if !policy.RunsAdvisor(spec) {
		advisor = new(false)
	}
	return errors.Join(
		p.keepOptional(ctx, p.serviceMonitors, v1alpha1.AdvisorName, advisor, operand.AdvisorMonitor(p.inForce, p.settings)),
		p.keepOptional(ctx, p.serviceMonitors, operand.OperatorMetrics.Name, operator.Enabled, operand.OperatorMetrics.ServiceMonitor(p.inForce, p.settings, operator)),
		p.keepOptional(ctx, p.serviceMonitors, operand.GPUMetrics.Name, gpus.Enabled, operand.GPUMetrics.ServiceMonitor(p.inForce, p.settings, gpus)))
}

func (p *pass) keepAlerts(ctx context.Context) error {
	spec := p.inForce.Spec.Monitoring.Alerts
	unknown := slices.DeleteFunc(slices.Clone(spec.Disabled), func(name string) bool {
		return slices.ContainsFunc(alerts.Shipped().All(), func(alert alerts.Alert) bool { return alert.Name == name })
	})
	// This does not refuse the policy, since a later release may drop an alert.
	if len(unknown) > 0 {
		p.report(v1alpha1.Problem{
			Reason:   "UnknownAlert",
			Cause:    "monitoring.alerts.disabled names an alert that does not exist",
			Evidence: fmt.Sprintf("there is no %.1000s", strings.Join(unknown, ", ")),
			Fix:      "take the names from monitoring/alerts.yaml in the chart",
		})
	}
	return p.keepOptional(ctx, p.prometheusRules, operand.PrometheusRuleName, spec.Enabled, operand.PrometheusRule(p.inForce, p.settings))
}

// keepOptional misses a CRD only for an object that its own switch asks for.
func (p *pass) keepOptional(ctx context.Context, kind *optionalKind, name string, enabled *bool, desired runtime.ApplyConfiguration) error {
	served, err := kind.served(ctx)
	switch {
	case err != nil:
		return err
	case served:
		return p.keep(ctx, kind.object(), name, ptr.Deref(cmp.Or(enabled, p.inForce.Spec.Monitoring.Enabled), false), desired)
	case ptr.Deref(enabled, false):
		p.report(v1alpha1.Problem{
			Reason:   "CRDMissing",
			Cause:    fmt.Sprintf("The %s %s cannot be created yet", kind.gvk.Kind, name),
			Evidence: "the cluster does not serve the CRD " + kind.crdName,
			Fix:      "install the Prometheus Operator, and it appears by itself",
		})
	}
	return nil
}

func (p *pass) keep(ctx context.Context, empty client.Object, name string, wanted bool, desired runtime.ApplyConfiguration) error {
	if p.settings.Pilot && (name == operand.GPUMetrics.Name || name == operand.OperatorMetrics.Name) {
		return nil
	}
	taken, err := p.applier.Keep(ctx, p.inForce, client.ObjectKey{Namespace: p.settings.Namespace, Name: name}, empty, wanted, desired)
	if taken != nil {
		p.report(*taken)
	}
	return err
}
