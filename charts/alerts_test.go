package charts_test

import (
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/gpuwright/gpuwright/charts"
	"github.com/gpuwright/gpuwright/internal/alerts"
	"github.com/gpuwright/gpuwright/internal/lab/toolchain"
)

// series holds values in promtool's notation, a minute apart. In a key, NODE, GPU,
// HOLDER and BUDGET stand for their labels. An empty value is a series that is missing.
type series map[string]string

// alertsAt is when each scene is looked at.
const alertsAt = "90m"

var healthy = series{
	`gpuwright_node_ready{NODE,reason="Ready"}`:             "1x90",
	`gpuwright_gpus_expected{NODE}`:                         "8x90",
	`gpuwright_gpus_present{NODE}`:                          "8x90",
	`gpuwright_attribution_working{NODE}`:                   "1x90",
	`gpuwright_metrics_collected_timestamp_seconds{NODE}`:   "0+60x90",
	`gpuwright_metrics_errors_total{NODE,cause="Driver"}`:   "0x90",
	`gpuwright_gpu_cordoned{GPU}`:                           "0x90",
	`gpuwright_pod_gpu_memory_bytes{GPU,HOLDER}`:            "100x90",
	`gpuwright_pod_gpu_memory_share_bytes{GPU,HOLDER}`:      "100x90",
	`gpu_operator_reconciliation_status`:                    "1x90",
	`gpuwright_agents_down`:                                 "0x90",
	`gpuwright_agents_serving_metrics`:                      "1x90",
	`gpuwright_repairs_halted`:                              "0x90",
	`gpuwright_rollout{version="580",phase="Complete"}`:     "1x90",
	`gpuwright_disruptions{kind="Driver",phase="Failed"}`:   "0x90",
	`gpuwright_disruptions{kind="Layout",phase="Evicting"}`: "1x90",

	`gpuwright_cost_budget_dollars{BUDGET}`:          "1000x90",
	`gpuwright_cost_budget_spent_dollars{BUDGET}`:    "400x90",
	`gpuwright_cost_budget_forecast_dollars{BUDGET}`: "1000x90",
	`gpuwright_cost_history_timestamp_seconds`:       "0+60x90",
	`gpuwright_cost_settings_refused`:                "0x90",
}

// scene is a change to the healthy series. No alert may fire but the one that it names.
type scene struct {
	name    string
	changes series
	alert   string
	// labels are the alert's, without its severity. says is its description, up to the fix.
	labels, says string
}

const (
	onNode = "hostname: a"
	onGPU  = onNode + `, gpu: "3", UUID: GPU-3`

	onBudget = `budget: research, by: "label:team"`
)

var scenes = []scene{
	{name: "a healthy cluster"},
	{
		name: "a fault whose remedy gets more drastic",
		changes: series{
			`gpuwright_gpu_fault{GPU,reason="Xid",xid="119",remedy="Reset"}`:  "_x70 1x14 stale",
			`gpuwright_gpu_fault{GPU,reason="Xid",xid="119",remedy="Reboot"}`: "_x85 1x5",
		},
		alert: "GPUFault", labels: onGPU + `, reason: Xid, xid: "119"`, says: "GPU 3 of a has the fault Xid (Xid 119).",
	},
	{name: "a fault that may yet be mended", changes: series{`gpuwright_gpu_fault{GPU,reason="Xid",remedy="Reset"}`: "_x80 1x10"}},
	{
		name:    "a fault of a cordoned GPU",
		changes: series{`gpuwright_gpu_fault{GPU,reason="Xid",remedy="Reset"}`: "1x90", `gpuwright_gpu_cordoned{GPU}`: "1x90"},
	},
	{
		name: "a fault beyond repair", changes: series{`gpuwright_gpu_fault{GPU,reason="RemapFailed",remedy="Replace"}`: "1x90"},
		alert: "GPUReplacementRequired", labels: onGPU + ", modelName: H100, reason: RemapFailed",
		says: "Neither a reset nor a reboot mends RemapFailed on GPU 3 (H100) of a.",
	},
	{
		name:    "a GPU off the bus",
		changes: series{`gpuwright_gpus_present{NODE}`: "8x60 7x29", `gpuwright_gpu_fault{GPU,reason="GPULost",remedy="Reboot"}`: "_x61 1x29"},
		alert:   "GPUsMissing", labels: onNode, says: "GPUs that have left the bus of a, or do not answer the driver: 1.",
	},
	{
		name: "a slow change of driver",
		changes: series{
			`gpuwright_node_ready{NODE,reason="Ready"}`: "", `gpuwright_node_ready{NODE,reason="Disrupted"}`: "0x90",
			`gpuwright_gpus_present{NODE}`: "0x90", `gpuwright_attribution_working{NODE}`: "0x90", `gpu_operator_reconciliation_status`: "0x90",
			`gpuwright_metrics_collected_timestamp_seconds{NODE}`: "0x90",
		},
	},
	{
		name: "Xids that all come between two scrapes", changes: series{`gpuwright_gpu_xids_total{GPU,xid="31",action="Application"}`: "_x88 6x2"},
		alert: "GPUXidBurst", labels: onGPU + `, xid: "31"`, says: "GPU 3 of a reported Xid 31 about 6 times in ten minutes.",
	},
	{
		name: "Xids that keep coming", changes: series{`gpuwright_gpu_xids_total{GPU,xid="31",action="Application"}`: "1+2x90"},
		alert: "GPUXidBurst", labels: onGPU + `, xid: "31"`, says: "GPU 3 of a reported Xid 31 about 20 times in ten minutes.",
	},
	{name: "harmless Xids", changes: series{`gpuwright_gpu_xids_total{GPU,xid="45",action="Ignore"}`: "1+9x90"}},
	{name: "old Xids and a new one", changes: series{`gpuwright_gpu_xids_total{GPU,xid="31",action="Application"}`: "50x85 51x4"}},
	{
		name: "old Xids that a new Prometheus finds",
		changes: series{
			`gpuwright_gpu_xids_total{GPU,xid="31",action="Application"}`: "_x85 50x5", `gpuwright_node_ready{NODE,reason="Ready"}`: "_x85 1x5",
		},
	},
	{
		name: "old Xids that a new agent pod reports under the same instance",
		changes: series{
			`gpuwright_gpu_xids_total{GPU,xid="31",action="Application",pod="agent-x"}`: "50x84 stale",
			`gpuwright_gpu_xids_total{GPU,xid="31",action="Application",pod="agent-y"}`: "_x86 50x4",
		},
	},
	{
		name: "heat", changes: series{`gpuwright_gpu_fault{GPU,reason="ThermalSlowdown",remedy="Wait"}`: "1x90"},
		alert: "GPUThermalSlowdown", labels: onGPU, says: "GPU 3 of a keeps cutting its clocks to stay cool.",
	},
	{
		name: "a greedy tenant", changes: series{`gpuwright_pod_gpu_memory_bytes{GPU,HOLDER}`: "150x90"},
		alert: "GPUMemoryOveruse", labels: onNode + `, gpu: "3", namespace: ml, pod: train, container: main`,
		says: "Container main of ml/train uses 150% of its share of GPU 3 on a, so its neighbours may run out.",
	},
	{
		name: "a node that goes from one cause to another",
		changes: series{
			`gpuwright_node_ready{NODE,reason="Ready"}`: "1x49 stale", `gpuwright_gpus_present{NODE}`: "8x49 0x40",
			`gpuwright_node_ready{NODE,reason="NoDriver"}`: "_x50 0x24 stale", `gpuwright_node_ready{NODE,reason="NVMLFailed"}`: "_x75 0x15",
		},
		alert: "GPUNodeNotReady", labels: onNode, says: "No pod can get a GPU on a.",
	},
	{
		name: "no attribution", changes: series{`gpuwright_attribution_working{NODE}`: "0x90"},
		alert: "GPUAttributionBroken", labels: onNode,
		says: "The agent on a cannot tell which pod uses which GPU, so the figures for pods there are missing.",
	},
	{
		name:    "an agent that is stuck",
		changes: series{`gpuwright_metrics_collected_timestamp_seconds{NODE}`: "0+60x60 3600x29", `gpuwright_node_ready{NODE,reason="Ready"}`: "1x65 stale"},
		alert:   "GPUMetricsStale", labels: onNode, says: "The agent on a last collected them 30m 0s ago.",
	},
	{
		name: "some agents that are not scraped", changes: series{`gpuwright_agents_serving_metrics`: "3x90"},
		alert: "GPUMetricsMissing", says: "Nodes whose agent runs, and for which no GPU alert can fire: 2.",
	},
	{
		name: "no agent that is scraped", changes: series{`gpuwright_metrics_errors_total{NODE,cause="Driver"}`: ""},
		alert: "GPUMetricsMissing", says: "Nodes whose agent runs, and for which no GPU alert can fire: 1.",
	},
	{name: "a cluster without GPUs", changes: series{`gpuwright_metrics_errors_total{NODE,cause="Driver"}`: "", `gpuwright_agents_serving_metrics`: "0x90"}},
	{
		name: "agents that are kept off", changes: series{`gpuwright_agents_down`: "2x90"},
		alert: "GpuwrightAgentsDown", says: "Nodes that give no GPU to new pods, and on which no fault is noticed: 2.",
	},
	{
		name: "an operator that has gone", changes: series{`gpu_operator_reconciliation_status`: "1x60"},
		alert: "GpuwrightOperatorDown", says: "Nodes that serve go on serving, but no new node is set up and no GPU is repaired.",
	},
	{name: "an operator that restarts", changes: series{`gpu_operator_reconciliation_status`: "1x87 stale"}},
	{
		name: "a refused policy", changes: series{`gpu_operator_reconciliation_status`: "-1x90"},
		alert: "GpuwrightPolicyNotApplied", says: "It is missing or refused, or the operator fails to carry it out.",
	},
	{
		name: "a driver that was rolled back",
		changes: series{
			`gpuwright_rollout{source="a100",version="595",phase="RollingBack"}`: "_x80 1x7 stale",
			`gpuwright_rollout{source="a100",version="595",phase="RolledBack"}`:  "_x88 1x2",
		},
		alert: "GpuwrightRolloutHalted", labels: `source: a100, version: "595"`, says: "Driver 595 of NVIDIADriver a100 is not tried on any more nodes.",
	},
	{name: "a rollout that waits for its window", changes: series{`gpuwright_rollout{version="595",phase="Waiting"}`: "1x90"}},
	{
		name: "a fault across the fleet", changes: series{`gpuwright_repairs_halted`: "1x90"},
		alert: "GpuwrightRepairsHalted", says: "Its cause is unlikely to be the GPUs.",
	},
	{
		name: "a change that is put off again and again", changes: series{`gpuwright_disruptions{kind="Driver",phase="Postponed"}`: "1x29 0x5 1x29 0x5 1x18"},
		alert: "GpuwrightDisruptionStuck", labels: "kind: Driver", says: "Nodes on which a change of the kind Driver does not get done: 1.",
	},
	{name: "a change that was put off once", changes: series{`gpuwright_disruptions{kind="Driver",phase="Postponed"}`: "0x49 1x29 0x10"}},
	{
		name:    "a budget that is spent",
		changes: series{`gpuwright_cost_budget_spent_dollars{BUDGET}`: "1200.4x90", `gpuwright_cost_budget_forecast_dollars{BUDGET}`: "2000x90"},
		alert:   "GpuwrightBudgetExceeded", labels: onBudget, says: "research (label:team) has cost $1200 this month, which is over its budget.",
	},
	{
		name: "a budget that will not last", changes: series{`gpuwright_cost_budget_forecast_dollars{BUDGET}`: "1500x90"},
		alert: "GpuwrightBudgetAtRisk", labels: onBudget, says: "research (label:team) is on course to cost $1500 this month, which is over its budget.",
	},
	{name: "a burst of spending", changes: series{`gpuwright_cost_budget_forecast_dollars{BUDGET}`: "900x59 1500x30"}},
	{name: "a month too young for a forecast", changes: series{`gpuwright_cost_budget_forecast_dollars{BUDGET}`: ""}},
	{
		name:    "a larger budget of another team",
		changes: series{`gpuwright_cost_budget_dollars{budget="ads",by="namespace"}`: "9000x90", `gpuwright_cost_budget_spent_dollars{budget="ads",by="namespace"}`: "5000x90"},
	},
	{
		name: "history that has stopped", changes: series{`gpuwright_cost_history_timestamp_seconds`: "0+60x30 1800x59"},
		alert: "GpuwrightHistoryStalled", says: "It ends 1h 0m 0s ago, so reports and budgets leave out what came since.",
	},
	{
		name: "a price list that is broken", changes: series{`gpuwright_cost_settings_refused`: "1x90"},
		alert: "GpuwrightCostSettingsRefused", says: "Costs are at the last good prices, or missing, and so are budgets.",
	},
	{name: "a cluster without the advisor", changes: series{`gpuwright_cost_history_timestamp_seconds`: ""}},
}

// holders are a pod's labels as Prometheus stores them.
var holders = map[string]string{
	"honorLabels true":  `namespace="ml",pod="train",container="main"`,
	"honorLabels false": `exported_namespace="ml",exported_pod="train",exported_container="main",namespace="gpus",pod="agent-x",container="agent"`,
}

// promtoolTest is one group of a file for promtool test rules.
type promtoolTest struct {
	Name   string              `json:"name"`
	Input  []map[string]string `json:"input_series"`
	Checks []alertCheck        `json:"alert_rule_test"`
}

type alertCheck struct {
	At     string        `json:"eval_time"`
	Name   string        `json:"alertname"`
	Firing []firingAlert `json:"exp_alerts"`
}

type firingAlert struct {
	Labels      map[string]string `json:"exp_labels"`
	Annotations map[string]string `json:"exp_annotations"`
}

func (s scene) test(t *testing.T, setting string) promtoolTest {
	const node = `hostname="a",instance="10.0.0.1:9400"`
	labels := strings.NewReplacer("{NODE", "{"+node, "{GPU", "{"+node+`,gpu="3",UUID="GPU-3",modelName="H100"`, "HOLDER", holders[setting],
		"BUDGET", `budget="research",by="label:team"`)
	test := promtoolTest{Name: s.name + ", " + setting}
	all := maps.Clone(healthy)
	maps.Copy(all, s.changes)
	for name, values := range all {
		if values != "" {
			test.Input = append(test.Input, map[string]string{"series": labels.Replace(name), "values": values})
		}
	}
	for _, alert := range alerts.Shipped().All() {
		check := alertCheck{At: alertsAt, Name: alert.Name}
		if alert.Name == s.alert {
			want := parse[map[string]string](t, "{"+s.labels+"}")
			maps.Copy(want, alert.Labels)
			check.Firing = []firingAlert{{want, map[string]string{"description": s.says}}}
		}
		test.Checks = append(test.Checks, check)
	}
	return test
}

func promtool(t *testing.T, args ...string) {
	t.Helper()
	paths, err := toolchain.Build(t.Context(), t.Output(), toolchain.Promtool)
	if err != nil {
		t.Fatal(err)
	}
	if output, err := exec.CommandContext(t.Context(), paths[toolchain.Promtool], args...).CombinedOutput(); err != nil {
		t.Errorf("%v:\n%s", err, output)
	}
}

func writeYAML[T any](t *testing.T, value T) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file.yaml")
	text, err := yaml.Marshal(value)
	if err == nil {
		err = os.WriteFile(path, text, 0o644)
	}
	if err != nil {
		t.Fatal(err)
	}
	return path
}

func TestEachAlertFiresInItsScenesAlone(t *testing.T) {
	t.Parallel()
	// promtool compares annotations whole, and the rest of them is fixed text.
	rules := alerts.Shipped().Without(nil)
	for _, group := range rules.Groups {
		for i, alert := range group.Rules {
			says, _, _ := strings.Cut(alert.Annotations["description"], " Fix: ")
			group.Rules[i].Annotations = map[string]string{"description": says}
		}
	}
	var tests []promtoolTest
	for _, s := range scenes {
		tests = append(tests, s.test(t, "honorLabels false"))
		if slices.ContainsFunc(slices.Collect(maps.Keys(s.changes)), func(name string) bool { return strings.Contains(name, "HOLDER") }) {
			tests = append(tests, s.test(t, "honorLabels true"))
		}
	}
	promtool(t, "test", "rules", writeYAML(t, struct {
		Files []string       `json:"rule_files"`
		Tests []promtoolTest `json:"tests"`
	}{[]string{writeYAML(t, rules)}, tests}))
}

func TestEachAlertIsComplete(t *testing.T) {
	t.Parallel()
	promtool(t, "check", "rules", "--lint=all", "--lint-fatal", charts.AlertsFile)
	manual, err := os.ReadFile("../docs/monitoring.md")
	if err != nil {
		t.Fatal(err)
	}
	names := []string{""}
	for _, alert := range alerts.Shipped().All() {
		names = append(names, alert.Name)
		for what, has := range map[string]bool{
			"a scene in which it fires": slices.ContainsFunc(scenes, func(s scene) bool { return s.alert == alert.Name }),
			"a severity":                slices.Contains([]string{"warning", "critical"}, alert.Labels["severity"]),
			"a summary":                 alert.Annotations["summary"] != "",
			"a fix":                     strings.Contains(alert.Annotations["description"], " Fix: "),
			"its row in the manual":     strings.Contains(string(manual), "| `"+alert.Name+"` | "+alert.Labels["severity"]+" | "+alert.For+" "),
		} {
			if !has {
				t.Errorf("%s lacks %s", alert.Name, what)
			}
		}
	}
	for _, s := range scenes {
		if !slices.Contains(names, s.alert) {
			t.Errorf("the scene %q waits for %s, which does not exist", s.name, s.alert)
		}
	}
}
