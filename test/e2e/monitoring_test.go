package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpuwright/gpuwright/api/gpuwright/v1alpha1"
	"github.com/gpuwright/gpuwright/charts"
	"github.com/gpuwright/gpuwright/internal/alerts"
	"github.com/gpuwright/gpuwright/internal/lab"
	"github.com/gpuwright/gpuwright/internal/lab/prometheus"
)

// prometheus scrapes a real lab until the test ends.
func (c *cluster) prometheus(options prometheus.Options) *prometheus.Server {
	c.t.Helper()
	server, err := prometheus.Start(c.ctx, c.lab, options)
	c.must(err)
	c.t.Cleanup(func() { c.must(server.Stop()) })
	return server
}

// awaitQuery waits for a result, written as by listSeries.
func (c *cluster) awaitQuery(server *prometheus.Server, query, by, want string) {
	c.t.Helper()
	c.eventually(query, func() error {
		result, err := server.Query(c.ctx, query)
		return errors.Join(err, equal("the result", listSeries(result, by), want))
	})
}

// dashboardQueries are those of the panels, by title, and of the variables, by name.
func (c *cluster) dashboardQueries(node, namespace string) map[string][]string {
	c.t.Helper()
	var dashboard struct {
		Panels []struct {
			Type, Title string
			Targets     []struct{ Expr string }
		}
		Templating struct {
			List []struct{ Type, Name, Query string }
		}
	}
	text, err := charts.FS.ReadFile(charts.DashboardFile)
	c.must(errors.Join(err, json.Unmarshal(text, &dashboard)))
	variables := strings.NewReplacer("$node", node, "$namespace", namespace, "$__range", "1h")
	queries := map[string][]string{}
	for _, panel := range dashboard.Panels {
		c.must(equal("that "+panel.Title+" has a query", len(panel.Targets) > 0, panel.Type != "row"))
		for _, target := range panel.Targets {
			key := panel.Type + " " + panel.Title
			queries[key] = append(queries[key], variables.Replace(target.Expr))
		}
	}
	for _, variable := range dashboard.Templating.List {
		if variable.Type == "query" {
			queries[variable.Name] = []string{variables.Replace(strings.TrimPrefix(variable.Query, "query_result"))}
		}
	}
	return queries
}

func TestPrometheusFeedsTheAlertsAndTheDashboard(t *testing.T) {
	c := realLab.whole(t)
	c.useNamespace()
	n := c.node("h100-0")
	c.editPolicy(`{"dcgmExporter":{"env":[{"name":"DCGM_EXPORTER_INTERVAL","value":"1000"}]}}`)
	t.Cleanup(func() { n.mend(); n.awaitAllOffered() })
	n.load("train", v1alpha1.ResourceGPU, 40, 1024)
	rules, err := charts.FS.ReadFile(charts.AlertsFile)
	c.must(err)
	server := c.prometheus(prometheus.Options{Rules: rules})
	honouring := c.prometheus(prometheus.Options{Rules: rules, HonorLabels: true})

	var nodes v1alpha1.GPUNodeList
	c.must(c.api.List(c.ctx, &nodes))
	agents := len(c.pods(client.InNamespace(lab.Namespace), client.MatchingLabels{component: "agent"}))
	c.awaitQuery(server, "sum by (job, container) (up)", "job container", fmt.Sprintf("gpu-operator,operator=1 nvidia-dcgm-exporter,agent=%d", agents))
	c.awaitQuery(server, `{__name__=~"gpu_operator_(gpu_nodes_total|reconciliation_status)"}`, "__name__",
		fmt.Sprintf("gpu_operator_gpu_nodes_total=%d gpu_operator_reconciliation_status=1", len(nodes.Items)))
	c.awaitQuery(server, `gpuwright_pod_gpu_share_ratio{hostname="h100-0"}`, "exported_pod container", "train,agent=1")
	queries, holder := c.dashboardQueries(n.name, c.namespace), c.namespace+",train"
	for _, s := range []*prometheus.Server{server, honouring} {
		c.awaitQuery(s, queries["timeseries Activity, by pod"][0], "namespace pod", holder+"=0.4")
		c.awaitQuery(s, queries["timeseries Memory used, by pod"][0]+" / 2^20", "namespace pod", holder+"=1024")
		c.awaitQuery(s, queries["namespace"][0], "namespace", c.namespace+"=1")
		// Other tests may have left other nodes in any state, and Xids on this one.
		c.awaitQuery(s, `ALERTS{hostname=~"h100-0|"}`, "alertname", "")
	}

	// The GPUs at the end are not the pod's.
	n.faultGPU("xid=13", 5)
	c.eventually("the first Xid to be scraped", func() error {
		_, err := server.Value(c.ctx, `gpuwright_gpu_xids_total{hostname="h100-0",gpu="5",xid="13"}`)
		return err
	})
	for range 6 {
		n.faultGPU("xid=13", 5)
	}
	n.faultGPU("xid=62", 6)
	n.faultGPU("lost", 7)
	c.awaitQuery(server, `ALERTS{hostname="h100-0"}`, "alertname gpu alertstate", "GPUFault,6,pending=1 GPUXidBurst,5,firing=1 GPUsMissing,,pending=1")

	// With a pod and faults on show, every metric has a series, and so has each panel that a ready fleet can fill.
	for _, alert := range alerts.Shipped().All() {
		queries[alert.Name] = []string{alert.Expr}
	}
	empty, metrics := []string{"table Nodes not ready", "timeseries Nodes being changed"}, sets.New[string]()
	for _, alert := range alerts.Shipped().All() {
		empty = append(empty, alert.Name)
	}
	for owner, list := range queries {
		for _, query := range list {
			names, err := server.MetricNames(c.ctx, query)
			c.must(errors.Join(err, equal("that "+owner+" selects a metric", len(names) > 0, true)))
			metrics.Insert(names...)
			for _, s := range []*prometheus.Server{server, honouring} {
				c.eventually("data for "+owner, func() error {
					result, err := s.Query(c.ctx, query)
					return errors.Join(err, equal("that there is any", len(result) > 0 || slices.Contains(empty, owner), true))
				})
			}
		}
	}
	for name := range metrics {
		// The API server's proxy, through which this Prometheus scrapes, passes no token on to the advisor.
		if strings.HasPrefix(name, "gpuwright_cost_") {
			continue
		}
		if _, err := server.Value(c.ctx, "count(last_over_time("+name+"[1h]))"); err != nil {
			t.Errorf("nothing serves %s: %v", name, err)
		}
	}
}
