package charts_test

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/gpuwright/gpuwright/api/gpuwright/v1alpha1"
	nvidiav1 "github.com/gpuwright/gpuwright/api/nvidia/v1"
	"github.com/gpuwright/gpuwright/internal/alerts"
	"github.com/gpuwright/gpuwright/internal/operator/operand"
	"github.com/gpuwright/gpuwright/internal/policy/plan"
)

const (
	alone          = "--set=operator.enabled=false"
	withPrometheus = "--api-versions=monitoring.coreos.com/v1/ServiceMonitor,monitoring.coreos.com/v1/PrometheusRule"
)

// as turns what the operator would send into what the API server would read.
func as[T, Configuration any](t *testing.T, configuration Configuration) T {
	t.Helper()
	data, err := json.Marshal(configuration)
	if err != nil {
		t.Fatal(err)
	}
	return parse[T](t, string(data))
}

func operatorSettings(t *testing.T, objects release) operand.Settings {
	operator := get[appsv1.Deployment](t, objects, operatorKey)
	settings := operand.Settings{Image: plan.ImageOf(&operator)}
	for _, arg := range operator.Spec.Template.Spec.Containers[0].Args {
		switch flag, value, _ := strings.Cut(arg, "="); flag {
		case "--namespace":
			settings.Namespace = value
		case "--image-pull-policy":
			settings.PullPolicy = corev1.PullPolicy(value)
		case "--image-pull-secrets":
			settings.PullSecrets = strings.Split(value, ",")
		case "--advisor-pod":
			settings.AdvisorPod = parse[operand.AdvisorPod](t, value)
		case "--openshift":
			settings.OpenShift = true
		}
	}
	return settings
}

func TestTheChartRunsTheAdvisorAsTheOperatorDoes(t *testing.T) {
	for name, values := range map[string]string{
		"defaults": "",
		"everything": `
image: {pullPolicy: Always, pullSecrets: [a, b]}
imageMirror: mirror.example/gpu
platform: {openshift: true}
advisor:
  resources: {limits: {cpu: 2, memory: 1Gi}}
  nodeSelector: {pool: system}
  tolerations: [{key: owner, value: "it's ours"}]
  priorityClassName: high
cost:
  prometheus: {url: "https://mimir.example/prometheus", secret: token, tenant: ml}
  budgets: [{name: research, by: "label:team", monthly: 2500000}]
  storage: {className: fast, size: 50Gi}`,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			full, chart := render(t, values), render(t, values, alone, withPrometheus)
			policy, settings := new(get[nvidiav1.ClusterPolicy](t, full, policyKey)), operatorSettings(t, full)
			claimed := policy.Spec.Cost.Storage.ClassName != ""

			set := as[appsv1.StatefulSet](t, operand.Advisor(policy, settings, claimed))
			delete(set.Spec.Template.Labels, "app.kubernetes.io/managed-by")
			equal(t, "the StatefulSet", set.Spec, get[appsv1.StatefulSet](t, chart, "StatefulSet/gpuwright-advisor").Spec)
			equal(t, "the Service", as[corev1.Service](t, operand.AdvisorService(policy, settings)).Spec, get[corev1.Service](t, chart, "Service/gpuwright-advisor").Spec)
			equal(t, "the ServiceMonitor", as[unstructured.Unstructured](t, operand.AdvisorMonitor(policy, settings)).Object["spec"],
				get[unstructured.Unstructured](t, chart, "ServiceMonitor/gpuwright-advisor").Object["spec"])
			for _, configMap := range []corev1.ConfigMap{
				as[corev1.ConfigMap](t, operand.AdvisorSettings(policy, settings)), get[corev1.ConfigMap](t, chart, "ConfigMap/gpuwright-advisor"),
			} {
				var cost nvidiav1.CostSpec
				equal(t, "reading the settings", nil, json.Unmarshal([]byte(configMap.Data[v1alpha1.AdvisorSettingsKey]), &cost))
				equal(t, "the settings", policy.Spec.Cost, cost)
			}
			if claimed {
				claim := get[corev1.PersistentVolumeClaim](t, chart, "PersistentVolumeClaim/gpuwright-advisor")
				equal(t, "the claim", operand.AdvisorClaim(policy, settings).Spec, claim.Spec)
				equal(t, "what uninstalling does", "keep", claim.Annotations["helm.sh/resource-policy"])
			}
		})
	}
}

func TestTheAdvisorAloneBringsNothingElse(t *testing.T) {
	t.Parallel()
	const forTheOperator = `{driver: {nvidiaDriverCRD: {enabled: true}}, devicePlugin: {config: {create: true, name: plugin, data: {any: "version: v1"}}}}`
	equal(t, "the objects", []string{
		"ClusterRole/gpuwright-advisor", "ClusterRole/gpuwright-cost-reader", "ClusterRole/gpuwright-kubelet-reader",
		"ClusterRoleBinding/gpuwright-advisor", "ClusterRoleBinding/gpuwright-kubelet-reader", "ConfigMap/gpuwright-advisor",
		"Role/gpuwright-advisor", "Role/gpuwright-cost-reader", "RoleBinding/gpuwright-advisor",
		"Service/gpuwright-advisor", "ServiceAccount/gpuwright-advisor", "ServiceAccount/gpuwright-kubelet-reader", "StatefulSet/gpuwright-advisor",
	}, slices.Sorted(maps.Keys(render(t, forTheOperator, alone, "--include-crds"))))

	manifests, _ := helmTemplate(t, "", "--include-crds")
	equal(t, "the CRDs that come with the operator", 4, strings.Count(manifests, "\nkind: CustomResourceDefinition\n"))
	manifests, _ = helmTemplate(t, "cost: {enabled: false}", alone, "--include-crds")
	equal(t, "what comes with neither", "", strings.TrimSpace(manifests))
}

func TestTheTokenThatKubeletsSeeOnlyReadsTheirMetrics(t *testing.T) {
	t.Parallel()
	const reader = "gpuwright-kubelet-reader"
	objects := render(t, "")
	var granted, tokens []rbacv1.PolicyRule
	for key := range objects {
		switch kind, _, _ := strings.Cut(key, "/"); kind {
		case "RoleBinding", "ClusterRoleBinding":
			binding := get[rbacv1.RoleBinding](t, objects, key)
			if slices.ContainsFunc(binding.Subjects, func(s rbacv1.Subject) bool { return s.Name == reader }) {
				granted = append(granted, get[rbacv1.Role](t, objects, binding.RoleRef.Kind+"/"+binding.RoleRef.Name).Rules...)
			}
		case "Role", "ClusterRole":
			tokens = append(tokens, slices.DeleteFunc(get[rbacv1.Role](t, objects, key).Rules, func(rule rbacv1.PolicyRule) bool {
				return !slices.Contains(rule.Resources, "serviceaccounts/token")
			})...)
		}
	}
	equal(t, "what it may do", parse[[]rbacv1.PolicyRule](t, `[{apiGroups: [""], resources: [nodes/metrics], verbs: [get]}]`), granted)
	equal(t, "whose tokens may be had", parse[[]rbacv1.PolicyRule](t,
		`[{apiGroups: [""], resources: [serviceaccounts/token], resourceNames: [`+reader+`], verbs: [create]}]`), tokens)
}

func TestTheAdvisorAloneHasTheAlertsOnCost(t *testing.T) {
	t.Parallel()
	rule := get[unstructured.Unstructured](t, render(t, "monitoring: {alerts: {disabled: [GpuwrightBudgetAtRisk]}}", alone, withPrometheus), "PrometheusRule/gpuwright-advisor")
	want := slices.DeleteFunc(alerts.Shipped().Without([]string{"GpuwrightBudgetAtRisk"}).Groups, func(group alerts.RuleGroup) bool { return group.Name != "gpuwright.cost" })
	equal(t, "the rules", want, as[alerts.Rules](t, rule.Object["spec"]).Groups)
	equal(t, "the label release", "kube-prometheus-stack", rule.GetLabels()["release"])

	for key := range render(t, "monitoring: {enabled: false}", alone, withPrometheus) {
		equal(t, key+" is for Prometheus", false, strings.HasPrefix(key, "ServiceMonitor/") || strings.HasPrefix(key, "PrometheusRule/"))
	}
}
